import { workflow } from 'codewright';
import { z } from 'zod';

export default workflow({ name: 'flow', input: z.object({ count: z.int() }) }).phase('double', {
  run: ({ input }) => input.count * 2,
});
