// The page of one workflow: the graph's zoom, the log, and keeping one's place between links.
"use strict";

(() => {
  /** A log keeps so many lines on the page, and drops the oldest. */
  const MAX_LOG_LINES = 10000;
  const [MIN_ZOOM, MAX_ZOOM, ZOOM_STEP] = [0.1, 2, 1.25];
  const SCROLLED = ["graph", "tree", "timeline"];
  const byId = (id) => document.getElementById(id);

  // The graph

  let zoom = 1;

  function applyZoom() {
    const svg = document.querySelector("#graph svg");
    if (!svg) return;
    svg.setAttribute("width", svg.viewBox.baseVal.width * zoom);
    svg.setAttribute("height", svg.viewBox.baseVal.height * zoom);
  }

  function changeZoom(how) {
    const graph = byId("graph");
    const { width, height } = graph.querySelector("svg").viewBox.baseVal;
    const fit = Math.min(1, graph.clientWidth / width, parseFloat(getComputedStyle(graph).maxHeight) / (height + 4));
    zoom = Math.min(MAX_ZOOM, Math.max(MIN_ZOOM, { in: zoom * ZOOM_STEP, out: zoom / ZOOM_STEP, fit }[how]));
    applyZoom();
    centreGraph();
  }

  /** On the selected box, or else on the first failure, or else on the first box. */
  function centreGraph() {
    const graph = byId("graph");
    const wanted = [".box[aria-current]", ".box:is(.phase-failed, .phase-error):not(.scope)", ".box"];
    const box = wanted.map((selector) => graph?.querySelector(selector)).find(Boolean);
    if (!box) return;
    const [outer, inner] = [graph.getBoundingClientRect(), box.getBoundingClientRect()];
    graph.scrollBy(
      inner.left + inner.width / 2 - outer.left - outer.width / 2,
      inner.top + inner.height / 2 - outer.top - outer.height / 2,
    );
  }

  // Selecting a step loads the page again. If the view is the same, so are the zoom, the scrolling and the focus.

  const placeKey = (() => {
    const query = new URLSearchParams(location.search);
    return [location.pathname, query.get("view") ?? "graph", query.get("scope"), query.get("page")].join(" ");
  })();

  function savePlace() {
    const scrolled = SCROLLED.map(byId).find(Boolean);
    const inner = [scrolled?.scrollLeft ?? 0, scrolled?.scrollTop ?? 0];
    const place = { key: placeKey, path: location.pathname, zoom, inner, outer: scrollY, focus: document.activeElement?.id };
    sessionStorage.setItem("place", JSON.stringify(place));
  }

  function restorePlace() {
    const place = JSON.parse(sessionStorage.getItem("place"));
    if (place?.path === location.pathname) scrollTo(0, place.outer);
    if (place?.key !== placeKey) return centreGraph();
    zoom = place.zoom;
    applyZoom();
    SCROLLED.map(byId).find(Boolean)?.scrollTo(...place.inner);
    if (place.focus) byId(place.focus)?.focus({ preventScroll: true });
  }

  // The log

  function followLog(log) {
    const say = (text) => (byId("log-state").textContent = text);
    let [source, hasEnded, dropped] = [null, false, 0];
    const droppedNote = () => (dropped ? ` The first ${dropped} lines are dropped, as the page keeps ${MAX_LOG_LINES}.` : "");

    function append({ data }) {
      const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      // The server has escaped the lines.
      log.insertAdjacentHTML("beforeend", data);
      for (let extra = log.childElementCount - MAX_LOG_LINES; extra > 0; extra--, dropped++) log.firstElementChild.remove();
      if (isAtEnd) log.scrollTop = log.scrollHeight;
      say(`Following.${droppedNote()}`);
    }

    function open() {
      source = new EventSource(log.dataset.log);
      // Each connection begins at the start.
      source.onopen = () => {
        log.replaceChildren();
        dropped = 0;
        say("Following.");
      };
      source.onmessage = append;
      source.onerror = () => {
        const isRefused = source.readyState === EventSource.CLOSED;
        say(isRefused ? "The server has refused the log. Load the page again to see why." : "The connection is lost. Trying again.");
      };
      source.addEventListener("end", () => {
        source.close();
        hasEnded = true;
        say(log.querySelector(".line") ? `The log has ended.${droppedNote()}` : "There are no lines to show.");
      });
    }

    // A browser has only six connections to a server, for all its tabs.
    document.addEventListener("visibilitychange", () => {
      source?.close();
      if (!document.hidden && !hasEnded) open();
    });
    if (!document.hidden) open();
  }

  restorePlace();
  if (byId("log")) followLog(byId("log"));
  addEventListener("pagehide", savePlace);
  document.addEventListener("podreeve:updated", applyZoom);
  document.addEventListener("click", (event) => {
    const how = event.target.closest("[data-zoom]")?.dataset.zoom;
    if (how) changeZoom(how);
  });
  document.addEventListener("keydown", (event) => {
    const isBusy = event.target.closest("input, select, textarea, dialog");
    if (event.key === "Escape" && !isBusy) byId("close-panel")?.click();
  });
})();
