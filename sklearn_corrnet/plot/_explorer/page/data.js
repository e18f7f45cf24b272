// Reads the payload that payload.py builds, and decodes the arrays that encoding.py compresses.
//
// A `node` is an index into payload.names, and an `edge` is an index into the edge arrays of one window.
// A `quantized` correlation is an integer multiple of 10 ** -decimals, or missingSentinel.
//
// Keys of the payload:
//   names, labels            the feature name and the displayed text of each node
//   nodeGroups               each node's index into groupNames and groupColors, or -1
//   nodeAttributes           [{ name, values }]; the first nCentralities entries are centralities
//   colorScale, sizeScale    optional { attributeIndex, values (in [0, 1]), min, max, isLogarithmic, colormap }
//   measureName, isSigned    the name of the correlation measure, and whether it can be negative
//   hasCorrelations          false if distance="precomputed"
//   heatmapOrder             the nodes, in the order of the heatmap's rows and columns
//   heatmapColormap          RGB triples for the correlations from -colorLimit to colorLimit
//   aspectRatio              width / height of the layout, whose coordinates lie in the unit square
//   widthLegend              [text, widthLevel] pairs for the legend of edge widths
//   chunks                   the compressed data of windowsPerChunk consecutive windows each; see WindowData
//   times, summarySeries     each window's time, and [{ name, values }]; empty except for a RollingNetwork
//   colors                   the CSS colors that are shared with the Matplotlib displays

const payload = JSON.parse(getElement("payload").textContent);
const nodes = [...payload.names.keys()];
const hasGroups = payload.groupNames.length > 0;
const lastWindowIndex = Math.max(payload.times.length - 1, 0);
const nCellsPerWindow = (nodes.length * (nodes.length - 1)) / 2;

// The quantized value of a correlation of 1.
const QUANTIZED_ONE = 10 ** payload.decimals;
// Capacity of the least-recently-used cache of decoded chunks.
const MAX_CACHED_CHUNKS = 6;
// The typed array for each NumPy dtype in the payload.
const TYPED_ARRAYS = {
  uint8: Uint8Array,
  uint16: Uint16Array,
  int16: Int16Array,
  float32: Float32Array,
  float64: Float64Array,
};

/** Decompress and unshuffle the result of Python's encode_array, and return a typed array. */
async function decodeArray({ dtype, base64 }) {
  const binary = atob(base64);
  const compressed = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) compressed[i] = binary.charCodeAt(i);
  const stream = new Response(compressed).body.pipeThrough(new DecompressionStream("deflate"));
  const shuffled = new Uint8Array(await new Response(stream).arrayBuffer());
  const itemSize = TYPED_ARRAYS[dtype].BYTES_PER_ELEMENT;
  const length = shuffled.length / itemSize;
  const bytes = new Uint8Array(shuffled.length);
  for (let byte = 0; byte < itemSize; byte++) {
    for (let i = 0; i < length; i++) bytes[i * itemSize + byte] = shuffled[byte * length + i];
  }
  return new TYPED_ARRAYS[dtype](bytes.buffer);
}

/** Decode an object of encoded arrays, and return its [name, typed array] entries. */
const decodeEntries = (arrays) =>
  Promise.all(Object.entries(arrays).map(async ([name, array]) => [name, await decodeArray(array)]));

/** Decode the result of Python's encode_row_deltas: undo the zigzag encoding, and sum over the windows. */
async function decodeCells(encoded) {
  const cells = await decodeArray(encoded);
  for (let i = 0; i < cells.length; i++) {
    const delta = ((cells[i] & 0xffff) >> 1) ^ -(cells[i] & 1);
    cells[i] = delta + (i < nCellsPerWindow ? 0 : cells[i - nCellsPerWindow]);
  }
  return cells;
}

/** Decode all arrays of an entry of payload.chunks. */
async function decodeChunk(chunk) {
  const [edges, edgeAttributes, coordinates, cells] = await Promise.all([
    decodeEntries(chunk.edges),
    decodeEntries(chunk.edgeAttributes),
    decodeArray(chunk.coordinates),
    chunk.cells && decodeCells(chunk.cells),
  ]);
  return { edgeOffsets: chunk.edgeOffsets, edges, edgeAttributes, coordinates, cells };
}

/**
 * The data of one window, as views into its decoded chunk.
 *
 * `edges` has the arrays source, target, quantized, isNegative and widthLevel, sorted by decreasing strength.
 * `cells` is the quantized correlation matrix in SciPy's condensed form, or undefined if it is unknown.
 */
class WindowData {
  #coordinates;

  constructor(index, { edgeOffsets, edges, edgeAttributes, coordinates, cells }) {
    const indexInChunk = index % payload.windowsPerChunk;
    const [start, stop] = edgeOffsets.slice(indexInChunk, indexInChunk + 2);
    const sliceEntry = ([name, values]) => [name, values.subarray(start, stop)];
    this.index = index;
    this.nEdges = stop - start;
    this.edges = Object.fromEntries(edges.map(sliceEntry));
    this.edgeAttributes = new Map(edgeAttributes.map(sliceEntry));
    this.cells = cells?.subarray(indexInChunk * nCellsPerWindow, (indexInChunk + 1) * nCellsPerWindow);
    this.#coordinates = coordinates.subarray(2 * indexInChunk * nodes.length);
  }

  /** Return a node's { x, y } in the unit square, with y increasing downward. */
  getUnitPoint(node) {
    return { x: this.#coordinates[2 * node], y: 1 - this.#coordinates[2 * node + 1] };
  }

  /** Return the quantized correlation of two nodes, or missingSentinel if it is missing or unknown. */
  getQuantizedCorrelation(source, target) {
    if (source === target) return QUANTIZED_ONE;
    if (!this.cells) return this.edges.quantized[this.findEdge(source, target)] ?? payload.missingSentinel;
    const row = Math.min(source, target);
    return this.cells[(row * (2 * nodes.length - row - 3)) / 2 + Math.max(source, target) - 1];
  }

  /** Return a Map from each neighbor of `node` to the connecting edge, sorted by decreasing strength. */
  findNeighbors(node) {
    const { source, target } = this.edges;
    const neighbors = new Map();
    for (let edge = 0; edge < this.nEdges; edge++) {
      if (source[edge] === node) neighbors.set(target[edge], edge);
      else if (target[edge] === node) neighbors.set(source[edge], edge);
    }
    return neighbors;
  }

  /** Return the edge between two nodes, or undefined if they are not adjacent. */
  findEdge(source, target) {
    return this.findNeighbors(source).get(target);
  }
}

const chunkCache = new Map(); // chunk index -> promise of the decoded chunk, least recently used first

/** Return the WindowData at `windowIndex`, and decode its chunk unless that is cached. */
async function loadWindow(windowIndex) {
  const chunkIndex = Math.floor(windowIndex / payload.windowsPerChunk);
  const chunk = chunkCache.get(chunkIndex) ?? decodeChunk(payload.chunks[chunkIndex]);
  chunkCache.delete(chunkIndex);
  chunkCache.set(chunkIndex, chunk);
  if (chunkCache.size > MAX_CACHED_CHUNKS) chunkCache.delete(chunkCache.keys().next().value);
  return new WindowData(windowIndex, await chunk);
}

// Resolves when the `values` of the node attributes, summary series and scales have been decoded in place.
const valuesDecoded = Promise.all(
  [...payload.nodeAttributes, ...payload.summarySeries, payload.colorScale, payload.sizeScale]
    .filter(Boolean)
    .map(async (entry) => (entry.values = await decodeArray(entry.values))),
);

/** Return a node's value in a node attribute or scale, whose shape is (nWindows, nNodes) or (1, nNodes). */
const getNodeValue = ({ values }, windowIndex, node) => values[(windowIndex * nodes.length + node) % values.length];
