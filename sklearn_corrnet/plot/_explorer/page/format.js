// Formats numbers, nodes and edges as text.

/** Format a count with a singular or plural noun, as in "1,200 edges". */
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Format a quantized correlation with payload.decimals decimals, or as "missing". */
const formatCorrelation = (quantized) =>
  quantized === payload.missingSentinel ? "missing" : (quantized / QUANTIZED_ONE).toFixed(payload.decimals);

/** Format a number with about `precision` significant digits, or NaN as "missing". */
function formatNumber(value, precision = 4) {
  if (Number.isNaN(value)) return "missing";
  const magnitude = Math.abs(value);
  if (magnitude >= 1e7 || (magnitude > 0 && magnitude < 1e-4)) return value.toExponential(precision - 2);
  if (magnitude >= 10 ** precision) return Math.round(value).toLocaleString("en");
  return String(Number(value.toPrecision(precision)));
}

/** Return the name of a group, or "other" for the group -1. */
const getGroupName = (group) => payload.groupNames[group] ?? "other";

/** Return whether a node's label differs from its feature name. */
const hasCustomLabel = (node) => payload.labels[node] !== payload.names[node];

/** Return a node's label, followed by its feature name in parentheses if they differ. */
const formatFullName = (node) =>
  hasCustomLabel(node) ? `${payload.labels[node]} (${payload.names[node]})` : payload.names[node];

/** Format the correlation of an edge, or its distance if the distances were precomputed. */
const formatEdgeValue = (windowData, edge) =>
  payload.hasCorrelations
    ? formatCorrelation(windowData.edges.quantized[edge])
    : formatNumber(windowData.edgeAttributes.get("distance")[edge]);

/** Return the tooltip lines of a node: its name, its group, and the values that set its size and color. */
function describeNode(windowData, node) {
  const indices = [payload.sizeScale?.attributeIndex ?? 0, payload.colorScale?.attributeIndex];
  const attributes = payload.nodeAttributes.filter((_, index) => indices.includes(index));
  return [
    formatFullName(node),
    ...(hasGroups ? [getGroupName(payload.nodeGroups[node])] : []),
    ...attributes.map((attribute) =>
      `${attribute.name} ${formatNumber(getNodeValue(attribute, windowData.index, node))}`),
  ];
}

/** Return the tooltip lines of an edge: its correlation or distance, and then its other attributes. */
function describeEdge(windowData, edge) {
  const attributes = [...windowData.edgeAttributes].filter(([name]) => name !== payload.measureName);
  const formatAttribute = (name, value) =>
    name.startsWith("correlation_") ? value.toFixed(payload.decimals) : formatNumber(value);
  return [
    `${payload.measureName} ${formatEdgeValue(windowData, edge)}`,
    ...attributes.map(([name, values]) => `${name} ${formatAttribute(name, values[edge])}`),
  ];
}
