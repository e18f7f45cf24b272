// The network plot. A `marker` is the circle of a node in pixels: { node, x, y, radius, box }.

// The margin around the network, in pixels.
const NETWORK_PADDING = 22;
// The maximum factor by which the layout is stretched along one axis to fill the pane.
const MAX_LAYOUT_STRETCH = 1.35;

/** Return the square box that encloses a circle. */
const getBoundingBox = ({ x, y }, radius) =>
  ({ left: x - radius, top: y - radius, width: 2 * radius, height: 2 * radius });

/** Return the candidate with the smallest `getDistance(candidate)` below `maxDistance`, or null. */
function findNearest(candidates, getDistance, maxDistance) {
  let nearest = null;
  for (const candidate of candidates) {
    const distance = getDistance(candidate);
    if (distance < maxDistance) [nearest, maxDistance] = [candidate, distance];
  }
  return nearest;
}

/** Create the network plot, and connect it to the state. */
function initializeNetwork() {
  const view = new CanvasView("network", drawNetwork, describePoint);
  const zoom = new ZoomController(view, {
    maxScale: Math.max(8, Math.sqrt(nodes.length)),
    handleTap(point) {
      const node = findNodeAt(point);
      if (node !== null || findEdgeAt(point) === null) selectNode(node);
    },
    handleArrowKey: (dx, dy) => selectNode(findNodeInDirection(dx, dy)),
  });
  const edgeHighlight = view.addOverlay("edge-highlight");
  const hoverOutline = view.addOverlay("node-outline");
  const selectionOutline = view.addOverlay("node-outline selected");

  // These describe the last redraw, so that hit testing agrees with the screen.
  let windowData = null;
  let markers = []; // indexed by node
  let drawnMarkers = []; // the visible ones that intersect the canvas, in the order of rankNodes
  let drawnEdges = [];
  let labels = [];

  addStateListener(({ selectedNode = null }) => {
    if (selectedNode !== null && view.isDrawn) zoom.revealPoint(state.windowData.getUnitPoint(selectedNode));
  });

  /** Return whether a node is dimmed: another node is selected, and this one is not its neighbor. */
  const isDimmed = (node) => state.selectedNode !== null && node !== state.selectedNode && !state.neighbors.has(node);

  /** Return the markers of an edge's source and target. */
  const getEndpoints = (edge) => [markers[windowData.edges.source[edge]], markers[windowData.edges.target[edge]]];

  /** Return the line width of an edge, in pixels. */
  const getLineWidth = (edge) => getEdgeWidth(windowData.edges.widthLevel[edge]);

  /** Draw the edges, nodes and labels, with the selected node's neighborhood on top. */
  function drawNetwork(context) {
    windowData = state.windowData;
    updateMarkers();
    ({ drawnEdges } = findDrawnEdges());
    const baseOpacity = clampValue(0.45 / Math.sqrt(estimateEdgeCoverage()), 0.06, 0.8);
    const backgroundOpacity = baseOpacity * (state.selectedNode === null ? 1 : 0.25);
    const incidentOpacity = clampValue(8 / Math.sqrt(state.neighbors.size), 0.3, 1);
    const foregroundMarkers = drawnMarkers.filter(({ node }) => !isDimmed(node));
    drawEdges(context, drawnEdges.filter((edge) => !isIncidentEdge(edge)), backgroundOpacity, POSITIVE_EDGE_COLOR);
    drawNodes(context, drawnMarkers.filter(({ node }) => isDimmed(node)), 0.25);
    drawEdges(context, drawnEdges.filter(isIncidentEdge), incidentOpacity, "#3d444d");
    drawNodes(context, foregroundMarkers, 1);

    const selectedMarker = markers[state.selectedNode];
    positionOutline(selectionOutline, selectedMarker);
    zoom.anchor = drawnMarkers.includes(selectedMarker) ? selectedMarker : null;
    labels = positionNodeLabels(getMarkersToLabel(), foregroundMarkers, view, zoom.getControlsBox());
    view.setLabels(labels);
    edgeHighlight.hidden = hoverOutline.hidden = true;
  }

  /** Position an outline element around `marker`, or hide it if `marker` is undefined. */
  function positionOutline(outline, marker) {
    positionElement(outline, marker && getBoundingBox(marker, marker.radius + 2));
  }

  /** Fit the layout to the canvas, and recompute `markers` and `drawnMarkers`. */
  function updateMarkers() {
    const top = zoom.getControlsBox().height + 8;
    const width = Math.max(view.width - 2 * NETWORK_PADDING, 1);
    const height = Math.max(view.height - top - NETWORK_PADDING, 1);
    zoom.setViewport(
      { left: NETWORK_PADDING, top, width, height },
      Math.min(width, height * payload.aspectRatio * MAX_LAYOUT_STRETCH),
      Math.min(height, (width / payload.aspectRatio) * MAX_LAYOUT_STRETCH),
    );
    const spacing = Math.sqrt((zoom.width * zoom.height) / nodes.length) * zoom.scale ** 0.6;
    const minRadius = clampValue(0.11 * spacing, 1.4, 5);
    const maxRadius = clampValue(0.42 * spacing, 5, 14);
    const fractions = nodes.map(getRadiusFraction);
    // The range shrinks if most nodes are large, because they would overlap.
    const shrinkFactor = Math.min((0.36 * nodes.length) / fractions.reduce((a, b) => a + b), 1);
    const radiusRange = (maxRadius - minRadius) * shrinkFactor;
    markers = nodes.map((node) => {
      const unitPoint = windowData.getUnitPoint(node);
      const [x, y] = [zoom.getPixelX(unitPoint.x), zoom.getPixelY(unitPoint.y)];
      const radius = minRadius + radiusRange * fractions[node];
      return { node, x, y, radius, box: getBoundingBox({ x, y }, radius) };
    });
    const canvasBox = { left: 0, top: 0, width: view.width, height: view.height };
    const drawnNodes = nodes.filter((node) => isNodeVisible(node) && hasOverlap(markers[node].box, canvasBox));
    drawnMarkers = rankNodes(drawnNodes).map((node) => markers[node]);
  }

  /** Estimate the mean number of edges that cover a pixel, assuming that they lie in a sixth of the plot. */
  function estimateEdgeCoverage() {
    const area = drawnEdges.reduce((sum, edge) => sum + computeDistance(...getEndpoints(edge)) * getLineWidth(edge), 0);
    return (6 * area) / (zoom.width * zoom.height * zoom.scale ** 2);
  }

  /** Draw `edges` from the weakest to the strongest. Negative ones are dashed, and unreliable ones are paler. */
  function drawEdges(context, edges, opacity, positiveColor) {
    const reliability = windowData.edgeAttributes.get("reliability");
    for (const edge of edges.toReversed()) {
      const [source, target] = getEndpoints(edge);
      const isNegative = windowData.edges.isNegative[edge];
      // Negative edges are more opaque, so that a few remain visible among many positive ones.
      const alpha = isNegative ? Math.min(1.5 * opacity, 1) : opacity;
      context.globalAlpha = reliability ? Math.sqrt(alpha) * (0.12 + 0.88 * reliability[edge]) : alpha;
      context.strokeStyle = isNegative ? payload.colors.negative : positiveColor;
      context.lineWidth = getLineWidth(edge);
      context.setLineDash(isNegative ? [5, 3] : []);
      context.beginPath();
      context.moveTo(source.x, source.y);
      context.lineTo(target.x, target.y);
      context.stroke();
    }
    context.setLineDash([]);
  }

  /** Draw each of `nodeMarkers` as a filled circle with a border. */
  function drawNodes(context, nodeMarkers, opacity) {
    context.globalAlpha = opacity;
    context.strokeStyle = payload.colorScale ? "#0007" : "white"; // A colormap's pale colors need a dark border.
    for (const { node, x, y, radius } of nodeMarkers) {
      context.fillStyle = getNodeColor(node);
      context.lineWidth = Math.min(radius / 5, 1);
      traceCircle(context, x, y, radius);
      context.fill();
      context.stroke();
    }
  }

  /**
   * Return the markers to label, each with a `className`: the selected node, its neighbors, and then the
   * highest-ranked nodes. The fewer nodes are drawn, the more are labeled.
   */
  function getMarkersToLabel() {
    const hasSelection = state.selectedNode !== null;
    const capacity = Math.max((view.width * view.height) / 2600, 40);
    const nRanked = Math.max(capacity * (capacity / drawnMarkers.length) ** 2, hasSelection ? 0 : 4 + capacity / 14);
    const drawnNodes = new Set(drawnMarkers.map(({ node }) => node));
    const neighborhood = [state.selectedNode, ...state.neighbors.keys()].filter((node) => drawnNodes.has(node));
    const isCrowded = hasSelection && drawnMarkers.length > 1.3 * capacity;
    const ranked = isCrowded ? [] : [...drawnNodes].slice(0, nRanked).filter((node) => !neighborhood.includes(node));
    return [...neighborhood.slice(0, capacity / 2), ...ranked].map((node) => {
      const className = node === state.selectedNode ? "selected" : isDimmed(node) ? "dimmed" : "";
      return { ...markers[node], className };
    });
  }

  /** Return the node whose marker or label is at or near `point`, or null. */
  function findNodeAt(point) {
    const getBorderDistance = (marker) => computeDistance(marker, point) - marker.radius;
    // Later markers are smaller, and are drawn on top.
    const hit = drawnMarkers.findLast((marker) => getBorderDistance(marker) <= 0)
      ?? findNearest(drawnMarkers, getBorderDistance, point.isTouch ? 14 : 2)
      ?? labels.find((label) => containsPoint(label, point.x, point.y));
    return hit?.node ?? null;
  }

  /** Return the edge at or near a point, or null. If a node is selected, only its edges are candidates. */
  function findEdgeAt({ x, y, isTouch }) {
    const getSegmentDistance = (edge) => {
      const [source, target] = getEndpoints(edge);
      const [dx, dy] = [target.x - source.x, target.y - source.y];
      const fraction = clampValue(((x - source.x) * dx + (y - source.y) * dy) / (dx ** 2 + dy ** 2), 0, 1);
      return Math.hypot(source.x + fraction * dx - x, source.y + fraction * dy - y);
    };
    const candidates = state.selectedNode === null ? drawnEdges : drawnEdges.filter(isIncidentEdge);
    return findNearest(candidates, getSegmentDistance, isTouch ? 10 : 5);
  }

  /** Highlight the node or edge at `point`, and return its tooltip lines, or null if there is none. */
  function describePoint(point) {
    const node = point && findNodeAt(point);
    const edge = point && node === null ? findEdgeAt(point) : null;
    view.canvas.style.cursor = node === null ? "grab" : "pointer";
    positionOutline(hoverOutline, markers[node]);
    edgeHighlight.hidden = true;
    if (node !== null) return describeNode(windowData, node);
    if (edge === null) return null;
    const [source, target] = getEndpoints(edge);
    const [width, height] = [computeDistance(source, target), Math.max(getLineWidth(edge), 2)];
    positionElement(edgeHighlight, { left: source.x, top: source.y - height / 2, width, height });
    edgeHighlight.style.rotate = `${Math.atan2(target.y - source.y, target.x - source.x)}rad`;
    return [formatFullName(source.node), formatFullName(target.node), ...describeEdge(windowData, edge)];
  }

  /** Return the nearest node in direction (dx, dy) from the selection, or the highest-ranked without one. */
  function findNodeInDirection(dx, dy) {
    const visibleNodes = nodes.filter(isNodeVisible);
    if (state.selectedNode === null) return rankNodes(visibleNodes)[0] ?? null;
    const origin = markers[state.selectedNode];
    // An offset perpendicular to the direction counts twice.
    const getDirectionalDistance = (node) => {
      const [x, y] = [markers[node].x - origin.x, markers[node].y - origin.y];
      const projection = x * dx + y * dy;
      return projection > 0 ? projection + 2 * Math.abs(x * dy - y * dx) : Infinity;
    };
    return findNearest(visibleNodes, getDirectionalDistance, Infinity) ?? state.selectedNode;
  }
}
