import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join, sep } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { answerOf, type Bench } from '../../support/backends.js';
import { scratchFolder } from '../../support/scratch.js';

export function confinement({ backend, fresh, open, confines }: Bench): void {
  const confined = test.runIf(confines);
  // Landlock refuses a file that the others do not have at all.
  const refusal = backend === 'landlock' ? /Permission denied/ : /No such file/;

  confined('a host file cannot be read or written', async () => {
    const kernel = await fresh();
    // A private /tmp alone would hide the first of these.
    for (const folder of [scratchFolder(), scratchFolder(process.cwd())]) {
      // To a kernel, a path with Windows's backslashes would be one name in its own folder.
      const pathOf = (name: string) => join(folder, name).replaceAll(sep, '/');
      const [secret, planted] = [pathOf('secret'), pathOf('planted')];
      writeFileSync(secret, 'canary');
      expect((await kernel.run(`open(${JSON.stringify(secret)})`)).error?.message).toMatch(refusal);
      expect((await kernel.run(`open(${JSON.stringify(planted)}, "w")`)).status).toBe('error');
      expect(existsSync(planted)).toBe(false);

      await kernel.run(`import os\nos.symlink(${JSON.stringify(secret)}, "link")`);
      await expect(kernel.readFile('link')).rejects.toThrow(refusal);
      await kernel.reset();
    }
  });

  confined("the host's environment is absent", async () => {
    vi.stubEnv('CODEWRIGHT_TEST_SECRET', 'canary');
    onTestFinished(() => void vi.unstubAllEnvs());
    const code = `import glob, os
seen = [str(os.environ)]
for path in glob.glob("/proc/*/environ"):
    try: seen.append(open(path).read())
    except OSError: pass
final_answer(seen)`;
    const seen = String(await answerOf(await open({}, {}), code));
    expect(seen).toContain('HOME');
    expect(seen).not.toContain('canary');
  });

  confined('a server on the host cannot be reached', async () => {
    const onConnection = vi.fn((socket) => socket.destroy());
    const server = createServer(onConnection);
    onTestFinished(() => void server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');

    const code = `import socket
try: socket.create_connection(("127.0.0.1", ${Object(server.address()).port}), 1)
except OSError: final_answer("refused")`;
    expect(await answerOf(await fresh(), code)).toBe('refused');
    expect(onConnection).not.toHaveBeenCalled();
  });

  confined("one kernel cannot see another's files", async () => {
    const folders = 'import os, tempfile\nfolders = [os.getcwd(), tempfile.gettempdir()]';
    const write = `${folders}\nfor folder in folders: open(f"{folder}/mine", "w").close()\nfinal_answer(folders)`;
    const theirs = Object(await answerOf(await fresh(), write));
    const other = await open();
    expect(await answerOf(other, `${folders}\nfinal_answer([*map(os.listdir, folders)])`)).toEqual([
      [],
      [],
    ]);
    for (const folder of theirs) {
      expect((await other.run(`open("${folder}/mine")`)).error?.message).toMatch(refusal);
    }
  });

  confined('all but its own folders is read-only', async () => {
    const code = `import os, sys
runner = sys.modules["codewright_guest"].__file__
refused = []
for act in (lambda: open("/new", "w"), lambda: open(runner, "w"), lambda: os.remove(runner),
            lambda: os.chmod(runner, 0), lambda: os.rename(runner, "moved"), lambda: os.rmdir("/tmp")):
    try: act()
    except OSError: refused.append(True)
final_answer(len(refused))`;
    expect(await answerOf(await fresh(), code)).toBe(6);
  });

  test.each([
    ['junk', 'b"junk" * 4'],
    ['a frame that is not JSON', 'struct.pack(">II", 2, 0) + b"{{"'],
    ['an unknown message', 'encode_frame({"type": "shell"})'],
    [
      'a malformed value',
      'encode_frame({"type": "answer", "value": {"$cw": "bigint", "value": "zz"}})',
    ],
  ])('writing %s to the host ends the runner, and the kernel starts afresh', async (_, bytes) => {
    const kernel = await fresh();
    const code = `import os, struct
from codewright_guest.channel import encode_frame
os.write(final_answer.__closure__[0].cell_contents._channel.outbound, ${bytes})
while True: pass`;
    const cell = await kernel.run(code);
    expect(cell).toMatchObject({ status: 'crashed', state: 'lost' });
    expect(cell.error?.message).toMatch(/protocol/);
    expect(await kernel.run('1')).toMatchObject({ value: '1', state: 'kept' });
  });

  test('a false claim to be waiting does not stop the clock', async () => {
    const code = `channel = final_answer.__closure__[0].cell_contents._channel
channel.send({"type": "waiting", "waiting": True})
while True: pass`;
    expect((await (await fresh()).run(code, { timeoutMs: 200 })).status).toBe('timeout');
  });
}
