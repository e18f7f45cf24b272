// The state of the page. Components subscribe to it, and do not call each other.

const state = {
  requestedWindowIndex: lastWindowIndex,
  windowData: null, // The displayed window. It lags behind the request while a chunk is decoded.
  selectedNode: null,
  neighbors: new Map(), // The result of windowData.findNeighbors(selectedNode).
  hiddenGroups: new Set(),
};
const stateListeners = [];

/** Register `listener(changes)`, which is called after each update once the first window is loaded. */
const addStateListener = (listener) => stateListeners.push(listener);

/** Return whether a node's group is not hidden. */
const isNodeVisible = (node) => !state.hiddenGroups.has(payload.nodeGroups[node]);

/** Return whether an edge of the displayed window is incident to the selected node. */
function isIncidentEdge(edge) {
  const { source, target } = state.windowData.edges;
  return source[edge] === state.selectedNode || target[edge] === state.selectedNode;
}

/** Assign the properties of `changes` to the state, and notify the listeners. */
function updateState(changes) {
  Object.assign(state, changes);
  if (!state.windowData) return;
  state.neighbors = state.windowData.findNeighbors(state.selectedNode);
  for (const listener of stateListeners) listener(changes);
}

/** Select a node and unhide its group, or clear the selection if `node` is null. */
function selectNode(node) {
  const wasHidden = node !== null && state.hiddenGroups.delete(payload.nodeGroups[node]);
  updateState({ selectedNode: node, ...(wasHidden && { hiddenGroups: state.hiddenGroups }) });
}

/** Hide exactly the given groups, and clear the selection if it is in one of them. */
function setHiddenGroups(groups) {
  const hiddenGroups = new Set(groups);
  const hidesSelection = hiddenGroups.has(payload.nodeGroups[state.selectedNode]);
  updateState({ hiddenGroups, ...(hidesSelection && { selectedNode: null }) });
}

let pendingLoad = null;

/**
 * Request the window at `windowIndex`, and return a promise that resolves when it is loaded.
 * A new request replaces a waiting one, so dragging the slider does not build up a queue.
 */
function requestWindow(windowIndex) {
  state.requestedWindowIndex = clampValue(windowIndex, 0, lastWindowIndex);
  pendingLoad ??= (async () => {
    await valuesDecoded;
    while (state.windowData?.index !== state.requestedWindowIndex) {
      updateState({ windowData: await loadWindow(state.requestedWindowIndex) });
    }
    pendingLoad = null;
  })();
  return pendingLoad;
}
