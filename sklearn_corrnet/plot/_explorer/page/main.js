// The entry point: initializes the components that apply to the payload, and loads the last window.

const mainElement = document.querySelector("main");
initializeNetwork();
if (payload.hasCorrelations) {
  initializeHeatmap();
  initializeHeatmapLegend();
} else {
  getElement("heatmap-pane").hidden = true;
  mainElement.classList.add("without-heatmap");
}
if (hasGroups) initializeGroupLegend();
initializeNetworkLegends();
initializeDetails();
initializeSearch();
if (payload.times.length) initializeTimeline();

addEventListener("keydown", (event) => {
  if (event.defaultPrevented) return;
  if (event.key === "Escape") selectNode(null);
  if (event.key === "/" && event.target !== getElement("search")) {
    event.preventDefault();
    getElement("search").focus();
  }
});

await requestWindow(lastWindowIndex);
requestAnimationFrame(() => mainElement.removeAttribute("aria-busy"));
