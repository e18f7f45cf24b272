// The heatmap of the correlation matrix.
// A `position` is an index into payload.heatmapOrder, and a `range` is a half-open interval [start, stop) of them.

// The maximum width and height of the heatmap's bitmap. Larger ranges are subsampled.
const MAX_BITMAP_SIZE = 900;

/** Return a table from quantized correlations, read as uint16, to RGBA pixels. Missing values are transparent. */
function buildPixelTable() {
  const table = new Uint32Array(2 ** 16);
  const bytes = new Uint8Array(table.buffer);
  for (let quantized = -QUANTIZED_ONE; quantized <= QUANTIZED_ONE; quantized++) {
    bytes.set([...getCellRgb(quantized), 255], 4 * (quantized & 0xffff));
  }
  return table;
}

/** Call `drawContent()` with the context clipped to a box. */
function clipToBox(context, { left, top, width, height }, drawContent) {
  context.save();
  context.beginPath();
  context.rect(left, top, width, height);
  context.clip();
  drawContent();
  context.restore();
}

/** Create the heatmap, and connect it to the state. */
function initializeHeatmap() {
  const order = payload.heatmapOrder;
  const nNodes = order.length;
  const positions = []; // indexed by node
  order.forEach((node, position) => (positions[node] = position));
  const stripWidth = hasGroups ? 8 : 0;
  const maxLabelWidth = Math.max(...payload.labels.map(measureTextWidth)) * BOLD_WIDTH_FACTOR;

  const view = new CanvasView("heatmap", drawHeatmap, describePoint);
  const zoom = new ZoomController(view, {
    maxScale: Math.max(nNodes / 6, 2),
    fillsViewport: true,
    handleTap(point) {
      const { rowNode, columnNode } = findCellAt(point);
      selectNode(rowNode ?? columnNode ?? null);
    },
    handleArrowKey(dx, dy) {
      const position = state.selectedNode === null ? 0 : positions[state.selectedNode] + dx + dy;
      selectNode(getNodeAtPosition(position));
    },
  });
  const background = createElement("div", { class: "missing-background" }); // Visible through transparent cells.
  view.container.prepend(background);
  const rowOutline = view.addOverlay("cell-outline row");
  const columnOutline = view.addOverlay("cell-outline column");
  const pixelTable = buildPixelTable();
  const bitmap = createElement("canvas");
  let bitmapCacheKey = null; // Identifies the window and the ranges that `bitmap` contains.
  let topMargin = 0;
  let leftMargin = 0;
  let labels = [];

  addStateListener(({ selectedNode = null }) => {
    if (selectedNode === null || !view.isDrawn) return;
    const center = (positions[selectedNode] + 0.5) / nNodes;
    zoom.revealPoint({ x: center, y: center });
  });

  /** Return the node at `position`, or the first or last node if it is out of range. */
  const getNodeAtPosition = (position) => order[clampValue(position, 0, nNodes - 1)];

  /** Return the x coordinate in pixels of the left border of the column at `position`. */
  const getColumnX = (position) => zoom.getPixelX(position / nNodes);

  /** Return the y coordinate in pixels of the top border of the row at `position`. */
  const getRowY = (position) => zoom.getPixelY(position / nNodes);

  /** Return the width and height of a cell, in pixels. */
  const getCellSize = () => (zoom.width * zoom.scale) / nNodes;

  /** Return the range of positions in the viewport, along an axis whose center is at `unitCenter`. */
  const getVisibleRange = (unitCenter) => [
    Math.max(Math.floor(nNodes * (unitCenter - 0.5 / zoom.scale) + 1e-6), 0),
    Math.min(Math.ceil(nNodes * (unitCenter + 0.5 / zoom.scale) - 1e-6), nNodes),
  ];

  /** Draw the cells, the group strips, the selection and the axis labels. */
  function drawHeatmap(context) {
    updateViewport();
    const [rowRange, columnRange] = [getVisibleRange(zoom.centerY), getVisibleRange(zoom.centerX)];
    clipToBox(context, zoom.viewport, () => {
      if (state.windowData.cells) drawAllCells(context, rowRange, columnRange);
      else drawEdgeCells(context);
      drawNeighborDots(context);
    });
    if (hasGroups) drawGroupStrips(context, rowRange, columnRange);
    outlineSelection();
    labels = [...positionAxisLabels(rowRange, false), ...positionAxisLabels(columnRange, true)];
    view.setLabels(labels);
  }

  /** Compute the margins for the labels, and center the largest square that fits beside them. */
  function updateViewport() {
    const shorterSide = Math.min(view.width, view.height);
    // A matrix with few rows needs less space, which leaves more for the labels.
    const availableWidth = Math.max(0.2 * shorterSide, shorterSide - 60 - 16 * nNodes);
    const labelWidth = Math.ceil(Math.min(maxLabelWidth + 1, clampValue(availableWidth, 50, 130)));
    const controlsBox = zoom.getControlsBox();
    topMargin = Math.max(labelWidth + stripWidth + 4, controlsBox.height);
    leftMargin = Math.max(topMargin, controlsBox.width);
    const side = Math.max(Math.min(view.width - leftMargin - 12, view.height - topMargin - 12), 1);
    const left = Math.round((view.width - side + leftMargin) / 2) - 3;
    const top = Math.round((view.height - side + topMargin) / 2) + 2;
    zoom.setViewport({ left, top, width: side, height: side });
    positionElement(background, zoom.viewport);
  }

  /** Draw the cells in the given ranges as a scaled bitmap. */
  function drawAllCells(context, rowRange, columnRange) {
    const cacheKey = [state.windowData.index, rowRange, columnRange].join();
    if (bitmapCacheKey !== cacheKey) renderBitmap(rowRange, columnRange);
    bitmapCacheKey = cacheKey;
    context.imageSmoothingEnabled = bitmap.width > zoom.width * devicePixelRatio;
    const [width, height] = [columnRange, rowRange].map(([start, stop]) => (stop - start) * getCellSize());
    context.drawImage(bitmap, getColumnX(columnRange[0]), getRowY(rowRange[0]), width, height);
  }

  /** Return the nodes in a range, subsampled evenly to at most MAX_BITMAP_SIZE. */
  function subsampleNodes([start, stop]) {
    const length = Math.min(stop - start, MAX_BITMAP_SIZE);
    return Int32Array.from({ length }, (_, i) => order[start + Math.floor(((i + 0.5) * (stop - start)) / length)]);
  }

  /** Fill `bitmap` with one pixel for each subsampled cell in the given ranges. */
  function renderBitmap(rowRange, columnRange) {
    const [rowNodes, columnNodes] = [subsampleNodes(rowRange), subsampleNodes(columnRange)];
    const image = new ImageData(columnNodes.length, rowNodes.length);
    const pixels = new Uint32Array(image.data.buffer);
    const { windowData } = state;
    let pixelIndex = 0;
    for (const rowNode of rowNodes) {
      for (let i = 0; i < columnNodes.length; i++) {
        pixels[pixelIndex++] = pixelTable[windowData.getQuantizedCorrelation(rowNode, columnNodes[i]) & 0xffff];
      }
    }
    Object.assign(bitmap, { width: image.width, height: image.height });
    bitmap.getContext("2d").putImageData(image, 0, 0);
  }

  /** Draw the cells of the edges and the diagonal one by one, because subsampling would miss most of them. */
  function drawEdgeCells(context) {
    const side = Math.max(getCellSize(), 1.5);
    const fillCell = (rowNode, columnNode) =>
      context.fillRect(getColumnX(positions[columnNode]), getRowY(positions[rowNode]), side, side);
    const { source, target, quantized } = state.windowData.edges;
    for (let edge = state.windowData.nEdges - 1; edge >= 0; edge--) {
      context.fillStyle = formatRgb(getCellRgb(quantized[edge]));
      fillCell(source[edge], target[edge]);
      fillCell(target[edge], source[edge]);
    }
    context.fillStyle = formatRgb(getCellRgb(QUANTIZED_ONE));
    for (const node of nodes) fillCell(node, node);
  }

  /** Draw a dot on both cells of each edge of the selected node. */
  function drawNeighborDots(context) {
    const selectedCenter = positions[state.selectedNode] + 0.5;
    Object.assign(context, { fillStyle: payload.colors.foreground, strokeStyle: "white", lineWidth: 1 });
    for (const neighbor of state.neighbors.keys()) {
      const neighborCenter = positions[neighbor] + 0.5;
      for (const [row, column] of [[selectedCenter, neighborCenter], [neighborCenter, selectedCenter]]) {
        traceCircle(context, getColumnX(column), getRowY(row), clampValue(getCellSize() / 6, 1.5, 4));
        context.stroke();
        context.fill();
      }
    }
  }

  /** Draw the color of each node's group along the left and top borders. */
  function drawGroupStrips(context, rowRange, columnRange) {
    const { left, top, width: side } = zoom.viewport;
    const [length, thickness] = [getCellSize() + 0.5, stripWidth - 2];
    const drawStrip = (clipBox, [start, stop], getRectangle) => clipToBox(context, clipBox, () => {
      for (let position = start; position < stop; position++) {
        context.fillStyle = getGroupColor(payload.nodeGroups[order[position]]);
        context.fillRect(...getRectangle(position));
      }
    });
    drawStrip({ left: 0, top, width: left, height: side }, rowRange,
      (position) => [left - stripWidth, getRowY(position), thickness, length]);
    drawStrip({ left, top: 0, width: side, height: top }, columnRange,
      (position) => [getColumnX(position), top - stripWidth, length, thickness]);
  }

  /** Outline the selected node's row and column, and make their intersection the zoom anchor. */
  function outlineSelection() {
    const { viewport } = zoom;
    const position = positions[state.selectedNode] + 0.5; // NaN without a selection, which hides both outlines.
    const [x, y] = [getColumnX(position), getRowY(position)];
    const halfThickness = Math.max(getCellSize() / 2, 2.5);
    // Returns the start and the length of the outline along one axis, clipped to the viewport.
    const clipInterval = (center, viewportStart) => {
      const [start, stop] = [center - halfThickness, center + halfThickness]
        .map((pixel) => clampValue(pixel, viewportStart, viewportStart + viewport.width));
      return [start, stop - start];
    };
    const [top, height] = clipInterval(y, viewport.top);
    const [left, width] = clipInterval(x, viewport.left);
    positionElement(rowOutline, height > 0 && { ...viewport, top, height });
    positionElement(columnOutline, width > 0 && { ...viewport, left, width });
    zoom.anchor = containsPoint(viewport, x, y) ? { x, y } : null;
  }

  /**
   * Return non-overlapping labels for a range of rows, or of columns if `isVertical`.
   * The selected node and its neighbors have priority, and evenly spaced nodes fill the remaining space.
   */
  function positionAxisLabels([start, stop], isVertical) {
    const { left, top, width: side } = zoom.viewport;
    const [axisStart, getPixel, margin] = isVertical ? [left, getColumnX, topMargin] : [top, getRowY, leftMargin];
    const hasSelection = state.selectedNode !== null;
    const fitsAllLabels = getCellSize() >= LABEL_HEIGHT - 2;
    const stride = fitsAllLabels ? 1 : Math.ceil((2 * LABEL_HEIGHT) / getCellSize());
    const candidates = new Set(hasSelection ? [state.selectedNode, ...state.neighbors.keys()] : []);
    if (!hasSelection || getCellSize() > 3) {
      for (let position = Math.ceil(start / stride) * stride; position < stop; position += stride) {
        candidates.add(order[position]);
      }
    }
    const axisLabels = [];
    for (const node of candidates) {
      const center = getPixel(positions[node] + 0.5);
      if (center < axisStart || center > axisStart + side) continue;
      if (!fitsAllLabels && axisLabels.some((label) => Math.abs(label.center - center) < LABEL_HEIGHT)) continue;
      const isSelected = node === state.selectedNode;
      const isDimmed = hasSelection ? !state.neighbors.has(node) : !fitsAllLabels;
      const className = isSelected ? "selected" : isDimmed ? "dimmed" : "";
      const widthFactor = isSelected ? BOLD_WIDTH_FACTOR : 1;
      const { text, width } = truncateLabel(node, (margin - stripWidth - 4) / widthFactor);
      const origin = isVertical
        ? { left: center - LABEL_HEIGHT / 2, top: top - stripWidth - 3 }
        : { left: left - stripWidth - 3 - width * widthFactor, top: center - LABEL_HEIGHT / 2 };
      axisLabels.push({ ...origin, text, className, isVertical, center, node });
    }
    return axisLabels;
  }

  /**
   * Return { rowNode, columnNode } at a point. In a margin only one is defined, and a label there takes
   * precedence over the row or column beside it. Elsewhere neither is defined.
   */
  function findCellAt({ x, y }) {
    const { viewport } = zoom;
    const rowNode = getNodeAtPosition(Math.floor(zoom.getUnitY(y) * nNodes));
    const columnNode = getNodeAtPosition(Math.floor(zoom.getUnitX(x) * nNodes));
    const findLabeledNode = (isVertical, pixel) => labels.find((label) =>
      label.isVertical === isVertical && Math.abs(label.center - pixel) <= LABEL_HEIGHT / 2 - 1)?.node;
    if (containsPoint(viewport, x, y)) return { rowNode, columnNode };
    if (containsPoint({ ...viewport, left: viewport.left - leftMargin }, x, y)) {
      return { rowNode: findLabeledNode(false, y) ?? rowNode };
    }
    if (containsPoint({ ...viewport, top: viewport.top - topMargin }, x, y)) {
      return { columnNode: findLabeledNode(true, x) ?? columnNode };
    }
    return {};
  }

  /** Return the tooltip lines of the cell or label at `point`, or null if there is none. */
  function describePoint(point) {
    const { windowData } = state;
    const { rowNode, columnNode } = point ? findCellAt(point) : {};
    if (rowNode === undefined && columnNode === undefined) return null;
    if (rowNode === undefined || columnNode === undefined) return describeNode(windowData, rowNode ?? columnNode);
    const quantized = windowData.getQuantizedCorrelation(rowNode, columnNode);
    const isUnknown = quantized === payload.missingSentinel && !windowData.cells;
    return [
      formatFullName(rowNode),
      formatFullName(columnNode),
      `${payload.measureName} ${isUnknown ? "unknown" : formatCorrelation(quantized)}`,
      ...(windowData.findEdge(rowNode, columnNode) === undefined ? [] : ["connected by an edge"]),
    ];
  }
}
