import { crc32, deflateSync } from 'node:zlib';
import { tool } from 'codewright';
import { z } from 'zod';
import { outline } from './arm.js';

const [WIDTH, HEIGHT, SCALE] = [40, 24, 8];
const COLOURS = { '.': [235, 240, 245], a: [60, 70, 80], r: [220, 50, 40], t: [160, 120, 80] };
type Cell = keyof typeof COLOURS;

function scene(): Cell[][] {
  const arm = new Set(
    outline().map(({ x, y }) => `${Math.round(x) + 16} ${HEIGHT - 3 - Math.round(y)}`),
  );
  const cellAt = (x: number, y: number): Cell => {
    if (arm.has(`${x} ${y}`)) return 'a';
    if (Math.hypot(x - 31, y - (HEIGHT - 5)) < 2.5) return 'r';
    return y >= HEIGHT - 2 ? 't' : '.';
  };
  return Array.from({ length: HEIGHT }, (_, y) =>
    Array.from({ length: WIDTH }, (_, x) => cellAt(x, y)),
  );
}

function toPng(rows: Cell[][]): Uint8Array {
  const word = (value: number) => Buffer.from([24, 16, 8, 0].map((shift) => value >>> shift));
  const chunk = (type: string, data: Buffer) => {
    const body = Buffer.concat([Buffer.from(type), data]);
    return Buffer.concat([word(data.length), body, word(crc32(body))]);
  };
  const scaled = <Item>(items: Item[]) => items.flatMap((item) => Array<Item>(SCALE).fill(item));
  const pixels = scaled(rows).flatMap((row) => [
    0,
    ...scaled(row).flatMap((cell) => COLOURS[cell]),
  ]);

  const eightBitRgb = Buffer.from([8, 2, 0, 0, 0]);
  return Buffer.concat([
    Buffer.from('\x89PNG\r\n\x1a\n', 'latin1'),
    chunk('IHDR', Buffer.concat([word(WIDTH * SCALE), word(HEIGHT * SCALE), eightBitRgb])),
    chunk('IDAT', deflateSync(Buffer.from(pixels))),
    chunk('IEND', Buffer.alloc(0)),
  ]);
}

export const takePhoto = tool({
  name: 'take_photo',
  description: 'One frame from the camera.',
  output: z.object({
    png: z.any().describe('The picture, as bytes.'),
    rows: z
      .array(z.string())
      .describe('The same as text, top row first: a is the arm, r is red, t is the table.'),
  }),
  execute() {
    const rows = scene();
    return { png: toPng(rows), rows: rows.map((row) => row.join('')) };
  },
});
