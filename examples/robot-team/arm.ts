/** A simulated arm with three joints, in a plane. */

export const JOINTS = ['shoulder', 'elbow', 'wrist'] as const;
export type Joint = (typeof JOINTS)[number];

/** In degrees. At 0 a limb goes on straight from the one before, and the first stands upright. */
export const LIMITS: Record<Joint, number> = { shoulder: 90, elbow: 135, wrist: 60 };

export const pose: Record<Joint, number> = { shoulder: 0, elbow: 0, wrist: 0 };

const LENGTHS: Record<Joint, number> = { shoulder: 8, elbow: 6, wrist: 3 };

export function move(joint: Joint, degrees: number): void {
  const limit = LIMITS[joint];
  if (Math.abs(degrees) > limit)
    throw new Error(`the ${joint} turns only from -${limit} to ${limit}`);
  pose[joint] = degrees;
}

/** Points along the arm, with its base at the origin and y upwards. */
export function outline(): { x: number; y: number }[] {
  const points = [];
  let [x, y, angle] = [0, 0, 0];
  for (const joint of JOINTS) {
    angle += (pose[joint] * Math.PI) / 180;
    for (let step = 0; step < 2 * LENGTHS[joint]; step += 1) {
      points.push({ x, y });
      x += Math.sin(angle) / 2;
      y += Math.cos(angle) / 2;
    }
  }
  return points;
}
