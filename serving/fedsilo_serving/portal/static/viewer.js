// Draws an image with its heat map.

import { send } from "./client.js";
import { make } from "./parts.js";

const LONGEST_SIDE = 1400;
const GLOW_SIDE = 256;

// Browsers cannot read TIFF, so the portal converts it, and keeps nothing.
export async function decode(file) {
  const whole = await createImageBitmap(file).catch(async () =>
    createImageBitmap(await send("POST", "previews", [file])));
  const scale = LONGEST_SIDE / Math.max(whole.width, whole.height);
  const picture = make("canvas", {
    width: Math.ceil(whole.width * scale),
    height: Math.ceil(whole.height * scale),
  });
  const pen = picture.getContext("2d");
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, picture.width, picture.height);
  pen.imageSmoothingQuality = "high";
  pen.drawImage(whole, 0, 0, picture.width, picture.height);
  whole.close();
  return picture;
}

export function draw(canvas, picture, heatMap, width = picture.width) {
  const height = Math.ceil((picture.height * width) / picture.width);
  const pen = Object.assign(canvas, { width, height }).getContext("2d");
  pen.imageSmoothingQuality = "high";
  pen.drawImage(picture, 0, 0, width, height);
  if (!heatMap) return canvas;
  const [left, top, right, bottom] = heatMap.box;
  const seen = [left * width, top * height, (right - left) * width, (bottom - top) * height];
  pen.drawImage(glow(heatMap.rows), ...seen);
  pen.rect(0, 0, width, height);
  pen.rect(...seen);
  pen.fillStyle = "#141b2288";
  pen.fill("evenodd");
  return canvas;
}

export const isCropped = ({ box }) => Math.max(box[0], box[1], 1 - box[2], 1 - box[3]) > 0.01;

// From clear through teal to yellow, which no common stain has.
function glow(rows) {
  const grid = make("canvas", { width: rows[0].length, height: rows.length });
  const greys = rows.flat().flatMap((value) => [255 * value, 0, 0, 255]);
  grid.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(greys), grid.width), 0, 0);
  const smooth = make("canvas", { width: GLOW_SIDE, height: GLOW_SIDE });
  const pen = smooth.getContext("2d");
  pen.imageSmoothingQuality = "high";
  pen.drawImage(grid, 0, 0, GLOW_SIDE, GLOW_SIDE);
  const pixels = pen.getImageData(0, 0, GLOW_SIDE, GLOW_SIDE);
  for (let at = 0; at < pixels.data.length; at += 4) {
    const value = pixels.data[at] / 255;
    const warm = Math.max(0, 2 * value - 1);
    pixels.data.set([10 + 245 * warm, 163 + 67 * warm, 163 - 133 * warm, 150 * value ** 1.5], at);
  }
  pen.putImageData(pixels, 0, 0);
  return smooth;
}
