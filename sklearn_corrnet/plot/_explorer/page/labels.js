// Measures and truncates labels, and positions node labels so that they do not overlap.

// The line height of a label in pixels, as in page.css.
const LABEL_HEIGHT = 12;
// The approximate ratio of the widths of bold and regular text.
const BOLD_WIDTH_FACTOR = 1.14;

const measurementContext = createElement("canvas").getContext("2d");
measurementContext.font = `11px ${getComputedStyle(document.body).fontFamily}`;

/** Return the width in pixels of `text` in the font of the labels. */
const measureTextWidth = (text) => measurementContext.measureText(text).width;

const truncatedLabelCache = new Map();

/**
 * Return { text, width } for a node's label, truncated to `maxWidth` pixels.
 * The ellipsis replaces the middle, because the names of related features often differ only in a suffix.
 */
function truncateLabel(node, maxWidth) {
  const cacheKey = `${node} ${Math.floor(maxWidth)}`;
  if (!truncatedLabelCache.has(cacheKey)) {
    let text = payload.labels[node].replace(/\s+/g, " ");
    const characters = [...text];
    for (let nKept = Math.min(characters.length - 1, 60); nKept > 1 && measureTextWidth(text) > maxWidth; nKept--) {
      const suffixLength = Math.floor(0.35 * nKept);
      const prefix = characters.slice(0, nKept - suffixLength).join("");
      const suffix = characters.slice(characters.length - suffixLength).join("");
      text = `${prefix}\u2026${suffix}`;
    }
    truncatedLabelCache.set(cacheKey, { text, width: measureTextWidth(text) });
  }
  return truncatedLabelCache.get(cacheKey);
}

/** Return whether two boxes overlap, counting a horizontal distance under 3 pixels as overlap. */
const hasOverlap = (a, b) =>
  a.left < b.left + b.width + 3 && b.left < a.left + a.width + 3 &&
  a.top < b.top + b.height && b.top < a.top + a.height;

/**
 * Greedily position a label for each of `markers`, on the side where it covers the fewest of `obstacles`.
 * A label is omitted if on every side it would leave `view`, or overlap `reservedBox` or an earlier label.
 */
function positionNodeLabels(markers, obstacles, view, reservedBox) {
  const labels = [];
  for (const { node, x, y, radius, className } of markers) {
    const isSelected = className === "selected";
    const { text, width: regularWidth } = truncateLabel(node, clampValue(view.width / 4, 110, 170));
    const width = regularWidth * (isSelected ? BOLD_WIDTH_FACTOR : 1);
    const offset = radius + (isSelected ? 7 : 2);
    const centeredLeft = clampValue(x - width / 2, 4, view.width - width - 4);
    const candidates = [
      [centeredLeft, y - offset - LABEL_HEIGHT], // above
      [x + offset, y - LABEL_HEIGHT / 2], // right
      [x - offset - width, y - LABEL_HEIGHT / 2], // left
      [centeredLeft, y + offset], // below
    ];
    let best = null;
    for (const [left, top] of candidates) {
      const box = { left, top, width, height: LABEL_HEIGHT };
      if (left < 0 || top < 0 || left + width > view.width || top + LABEL_HEIGHT > view.height) continue;
      if (hasOverlap(box, reservedBox) || labels.some((label) => hasOverlap(box, label))) continue;
      const nCovered = obstacles.reduce((sum, obstacle) => sum + hasOverlap(box, obstacle.box), 0);
      if (!best || nCovered < best.nCovered) best = { ...box, nCovered };
    }
    if (best) labels.push({ ...best, text, node, className });
  }
  return labels;
}
