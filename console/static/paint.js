// Rows of levels, in quarters of a dB, as colours on a canvas.

// Night blue through teal to pale yellow, rising in lightness.
const RAMP = [
  [7, 18, 32],
  [14, 50, 88],
  [18, 112, 140],
  [60, 190, 170],
  [200, 235, 140],
  [255, 250, 215],
];
const PALETTE = new Uint32Array(
  Uint8Array.from({ length: 1024 }, (_, n) => {
    const at = ((n >> 2) / 256) * (RAMP.length - 1),
      low = Math.floor(at),
      part = n & 3;
    return part === 3 ? 255 : RAMP[low][part] + (at - low) * (RAMP[low + 1][part] - RAMP[low][part]);
  }).buffer,
);

export function decodeRow(base64) {
  const text = atob(base64),
    row = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) row[n] = text.charCodeAt(n);
  return row;
}

/** Paint `rows` (null where nothing was heard) up to the share `part` of their length. */
export function paint(canvas, rows, part, pixels) {
  const bins = (rows.find(Boolean)?.length ?? 1) * part;
  const width = Math.max(1, Math.min(Math.round(bins), pixels));
  const levels = new Uint8Array(width * rows.length),
    counts = new Uint32Array(256);
  rows.forEach((row, y) => {
    for (let x = 0; row && x < width; x++) {
      // The greatest bin under each pixel, since a line is one bin wide.
      let most = 0;
      for (let bin = Math.floor((x * bins) / width); bin < Math.floor(((x + 1) * bins) / width); bin++) {
        if (row[bin] > most) most = row[bin];
      }
      counts[(levels[y * width + x] = most)]++;
    }
  });
  const total = counts.reduce((sum, count) => sum + count);
  const quantile = (share) => {
    let sum = 0;
    return counts.findIndex((count) => (sum += count) >= share * total);
  };
  // Full colour is at least 10 dB up, so that an empty sea looks empty.
  const floor = quantile(0.3),
    span = Math.max(40, quantile(0.997) - floor);
  const image = new ImageData(width, rows.length),
    colours = new Uint32Array(image.data.buffer);
  levels.forEach((level, n) => {
    const shade = Math.min(1, Math.max(0, (level - floor) / span)) ** 1.4;
    if (rows[Math.floor(n / width)]) colours[n] = PALETTE[Math.round(255 * shade)];
  });
  Object.assign(canvas, { width, height: rows.length }).getContext("2d").putImageData(image, 0, 0);
}

/** Paint `rows` of shades from 1 to 255 as they are. Where a shade is 0 the canvas stays clear. */
export function paintShades(canvas, rows) {
  const image = new ImageData(rows[0].length, rows.length),
    colours = new Uint32Array(image.data.buffer);
  rows.forEach((row, y) => row.forEach((shade, x) => (colours[y * row.length + x] = shade && PALETTE[shade])));
  Object.assign(canvas, { width: image.width, height: image.height }).getContext("2d").putImageData(image, 0, 0);
}
