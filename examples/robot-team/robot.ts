import { tool } from 'codewright';
import { z } from 'zod';
import { JOINTS, LIMITS, move, pose } from './arm.js';

const ranges = JOINTS.map((joint) => `${joint} ±${LIMITS[joint]}`).join(', ');

export const moveJoint = tool({
  name: 'move_joint',
  description: `Turns a joint to an angle. The limits are ${ranges}.`,
  // In the schema, so that a mock keeps to them too, and a gesture that breaks one fails its test.
  input: z
    .object({ joint: z.enum(JOINTS), degrees: z.number() })
    .refine(({ joint, degrees }) => Math.abs(degrees) <= LIMITS[joint], `the limits are ${ranges}`),
  execute({ joint, degrees }) {
    move(joint, degrees);
    console.log(`[robot] ${joint} at ${degrees}°`);
  },
});

export const getPose = tool({
  name: 'get_pose',
  description: "Each joint's angle, in degrees.",
  output: z.object({ shoulder: z.number(), elbow: z.number(), wrist: z.number() }),
  execute: () => pose,
});
