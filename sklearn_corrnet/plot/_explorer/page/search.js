// The search box and its list of matches.

// The maximum number of matches that are listed.
const MAX_LISTED_MATCHES = 30;

/** Remove the case, the diacritics and the surrounding whitespace of `text`. */
const normalizeText = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();

/** Connect the search box to the state. It matches both feature names and labels. */
function initializeSearch() {
  const input = getElement("search");
  const list = getElement("matches");
  const searchTexts = nodes.map((node) => [payload.names[node], payload.labels[node]].map(normalizeText));
  let listedNodes = [];
  let activeIndex = 0;

  /** Return the matching nodes: exact matches, then normalized ones, prefixes, and those with every word. */
  function findMatches(rawQuery) {
    const query = normalizeText(rawQuery);
    const words = query.split(/\s+/);
    const predicates = [
      (node) => payload.names[node] === rawQuery || payload.labels[node] === rawQuery,
      (node) => searchTexts[node].includes(query),
      (node) => searchTexts[node].some((text) => text.startsWith(query)),
      (node) => words.every((word) => searchTexts[node].some((text) => text.includes(word))),
    ];
    return [...new Set(predicates.flatMap((predicate) => nodes.filter(predicate)))];
  }

  /** List the matches of the current query, or close the list if the query is empty. */
  function openList() {
    if (!input.value.trim()) return closeList();
    const matches = findMatches(input.value);
    listedNodes = matches.slice(0, MAX_LISTED_MATCHES);
    const items = listedNodes.map((node, index) =>
      createElement("li", { id: `match-${index}`, role: "option", onclick: () => acceptMatch(node) },
        createSwatch(getNodeColor(node)), createTruncatedSpan(payload.labels[node]), " ",
        hasCustomLabel(node) ? createTruncatedSpan(payload.names[node], "muted") : null));
    const nOmitted = matches.length - listedNodes.length;
    const message = nOmitted ? `and ${nOmitted.toLocaleString("en")} more` : "No column matches";
    if (nOmitted || !matches.length) items.push(createElement("li", { class: "muted" }, message));
    list.replaceChildren(...items);
    list.hidden = false;
    activateMatch(0);
  }

  /** Hide the list, and discard its matches. */
  function closeList() {
    list.hidden = true;
    listedNodes = [];
    activateMatch(0);
  }

  /** Highlight the listed match at `index`, which wraps around at both ends. */
  function activateMatch(index) {
    if (!listedNodes.length) return input.removeAttribute("aria-activedescendant");
    activeIndex = (index + listedNodes.length) % listedNodes.length;
    listedNodes.forEach((_, i) => list.children[i].setAttribute("aria-selected", i === activeIndex));
    list.children[activeIndex].scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", `match-${activeIndex}`);
  }

  /** Select `node`, close the list, and show the node's label in the search box. */
  function acceptMatch(node) {
    selectNode(node);
    closeList();
    input.value = payload.labels[node];
    if (matchMedia("(pointer: coarse)").matches) input.blur(); // Hides the on-screen keyboard.
    else input.select();
  }

  input.addEventListener("input", openList);
  input.addEventListener("blur", closeList);
  // The default action would blur the input, which closes the list before the click.
  list.addEventListener("mousedown", (event) => event.preventDefault());
  input.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    const step = ARROW_DIRECTIONS[event.key]?.[1];
    if (event.key === "Enter" && listedNodes.length) acceptMatch(listedNodes[activeIndex]);
    else if (step && list.hidden) openList();
    else if (step) activateMatch(activeIndex + step);
    else if (event.key === "Escape" && !list.hidden) closeList();
    else return;
    event.preventDefault();
  });
  addStateListener(({ selectedNode }) => {
    if (selectedNode !== undefined && list.hidden) input.value = "";
  });
  if (input.value) openList(); // The user typed a query while the page was loading.
}
