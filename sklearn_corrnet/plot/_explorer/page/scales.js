// Maps data values to colors, sizes and widths. The plots and their legends share these functions.

// The color of edges with a nonnegative correlation.
const POSITIVE_EDGE_COLOR = "#7d858f";
// Limits the drawing time. A planar graph on the maximum of 5,000 nodes has fewer edges.
const MAX_DRAWN_EDGES = 15000;

/** Map `value` linearly from [min, max] to [0, 1], with clipping. An empty range maps to 0.5. */
const normalizeValue = (value, min, max) => (max > min ? clampValue((value - min) / (max - min), 0, 1) : 0.5);

/** Return the RGB triple of a colormap at a fraction in [0, 1]. */
const sampleColormap = (colormap, fraction) => colormap[Math.round(fraction * (colormap.length - 1))];

/** Format an RGB triple as a CSS color. */
const formatRgb = (rgb) => `rgb(${rgb.join()})`;

/** Return the CSS color of a group. The group -1 is neutral, unless there are no groups. */
const getGroupColor = (group) => payload.groupColors[hasGroups ? group : 0] ?? payload.colors.neutral;

/** Return the RGB triple of a heatmap cell with the given quantized correlation. */
function getCellRgb(quantized) {
  const { heatmapColormap, colorLimit } = payload;
  return sampleColormap(heatmapColormap, normalizeValue(quantized / QUANTIZED_ONE, -colorLimit, colorLimit));
}

/** Return the CSS color of a node: from the color scale if there is one, and otherwise from its group. */
function getNodeColor(node) {
  const { colorScale } = payload;
  if (!colorScale) return getGroupColor(payload.nodeGroups[node]);
  const fraction = state.windowData ? getNodeValue(colorScale, state.windowData.index, node) : NaN;
  return Number.isNaN(fraction) ? payload.colors.neutral : formatRgb(sampleColormap(colorScale.colormap, fraction));
}

/** Return a node's radius as a fraction, from 0 for the smallest node to 1 for the largest. */
function getRadiusFraction(node) {
  if (!payload.sizeScale) return 0.4;
  return Math.sqrt(getNodeValue(payload.sizeScale, state.windowData.index, node)) || 0;
}

/** Convert a width level from 0 to 255 to a line width in pixels. */
function getEdgeWidth(widthLevel) {
  const maxWidth = clampValue(60 / Math.sqrt(nodes.length), 3.2, 5);
  return (maxWidth * (30 + widthLevel)) / (30 + 255);
}

/** Return the CSS color of a negative or nonnegative edge. */
const getEdgeColor = (isNegative) => (isNegative ? payload.colors.negative : POSITIVE_EDGE_COLOR);

// The attribute that determines which nodes are labeled and listed first.
const rankingAttribute = payload.nodeAttributes[payload.sizeScale?.attributeIndex ?? 0];

/** Return the nodes sorted by decreasing rankingAttribute, then by decreasing strength, with NaN last. */
function rankNodes(candidates) {
  const strength = payload.nodeAttributes.find(({ name }) => name === "strength");
  const compareDescending = (attribute, nodeA, nodeB) => {
    const a = getNodeValue(attribute, state.windowData.index, nodeA);
    const b = getNodeValue(attribute, state.windowData.index, nodeB);
    return Number.isNaN(a) - Number.isNaN(b) || b - a;
  };
  return [...candidates].sort((a, b) =>
    compareDescending(rankingAttribute, a, b) || compareDescending(strength, a, b) || 0);
}

/**
 * Return `nVisibleEdges`, the number of edges between visible nodes, and `drawnEdges`:
 * the MAX_DRAWN_EDGES strongest of them, plus all that are incident to the selected node.
 */
function findDrawnEdges() {
  const { edges: { source, target }, nEdges } = state.windowData;
  const drawnEdges = [];
  let nVisibleEdges = 0;
  for (let edge = 0; edge < nEdges; edge++) {
    if (!isNodeVisible(source[edge]) || !isNodeVisible(target[edge])) continue;
    if (++nVisibleEdges <= MAX_DRAWN_EDGES || isIncidentEdge(edge)) drawnEdges.push(edge);
  }
  return { drawnEdges, nVisibleEdges };
}
