// What every page does in the browser: it follows its live stream, keeps times fresh, asks before an action, says
// what happened, and takes keys. All markup comes from the server, which has escaped the users' text in it.
"use strict";

window.podreeve = (() => {
  const FROM_SCRIPT = { "X-Requested-With": "podreeve" };
  // The server sends a heartbeat every 15 seconds.
  const MAX_SILENCE_MS = 40_000;
  const MAX_RETRY_MS = 10_000;
  const NOTICE_MS = 12_000;
  const TYPING_PAUSE_MS = 200;

  const byId = (id) => document.getElementById(id);
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const parse = (html) => element("template", { innerHTML: html }).content;
  const setText = (node, text) => node.textContent === text || (node.textContent = text);

  // Times

  /** The two largest units, as the command line writes them. */
  function duration(seconds) {
    const [d, h, m, s] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60].map(Math.floor);
    return d ? `${d}d${h}h` : h ? `${h}h${m}m` : m ? `${m}m${s}s` : `${s}s`;
  }

  const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

  function showTimes(root) {
    const secondsSince = (time) => (Date.now() - Date.parse(time)) / 1000;
    for (const time of all("time[datetime]", root)) {
      const past = secondsSince(time.dateTime);
      const distance = duration(Math.abs(past));
      // Seconds that tick in every row are restless, and nobody needs them after the first minute.
      const rounded = distance.replace(/m\d+s$/, "m");
      setText(time, Math.abs(past) < 2 ? "now" : past > 0 ? `${rounded} ago` : `in ${rounded}`);
      time.title ||= localTime.format(new Date(time.dateTime));
    }
    for (const clock of all("[data-since]", root)) {
      setText(clock, duration(Math.max(0, secondsSince(clock.dataset.since))));
    }
  }

  // Updating the page in place

  /** Makes `old` look like `next`. Its nodes stay, and so do their focus, scroll position and typed values. */
  function morph(old, next) {
    if (old.nodeName !== next.nodeName) return old.replaceWith(next);
    if (old.isEqualNode(next)) return;
    if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = next.nodeValue);

    const isUsers = (name) => name === "style" || (name === "open" && old.matches("details, dialog"));
    for (const { name } of [...old.attributes]) {
      if (!next.hasAttribute(name) && !isUsers(name)) old.removeAttribute(name);
    }
    for (const { name, value } of next.attributes) {
      if (old.getAttribute(name) !== value && !isUsers(name)) old.setAttribute(name, value);
    }

    const wanted = new Set([...next.children].map((child) => child.id));
    const known = new Map();
    for (const child of [...old.children].filter((child) => child.id)) {
      if (wanted.has(child.id)) known.set(child.id, child);
      else child.remove();
    }
    let place = old.firstChild;
    for (const child of [...next.childNodes]) {
      const match = child.id ? known.get(child.id) : place?.id ? null : place;
      known.delete(child.id);
      if (match && match === place) place = place.nextSibling;
      else old.insertBefore(match ?? child, place);
      if (match) morph(match, child);
    }
    while (place) {
      const rest = place.nextSibling;
      place.remove();
      place = rest;
    }
  }

  /** Puts each element in the place of the page's element with the same id. */
  function update(elements) {
    const focused = document.activeElement;
    for (const next of elements) {
      const old = byId(next.id);
      showTimes(next);
      if (old) morph(old, next);
    }
    if (focused?.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
    showSelection();
    showFound();
    followStreams();
    document.dispatchEvent(new Event("podreeve:updated"));
  }

  const apply = (html) => update([...parse(html).children]);

  // Live streams

  const streams = new Map();
  const troubles = new Map();

  /** A browser has six connections for all of a server's tabs, so a hidden tab gives its own up. */
  function followStreams() {
    const wanted = new Set(document.hidden ? [] : all("[data-live]").map((it) => it.dataset.live));
    for (const [url, stream] of streams) {
      if (wanted.delete(url)) continue;
      stream.abort();
      streams.delete(url);
      showTrouble(url, null);
    }
    for (const url of wanted) {
      streams.set(url, new AbortController());
      follow(url, streams.get(url).signal);
    }
  }

  async function follow(url, closed) {
    for (let failures = 0; !closed.aborted; failures++) {
      const connected = () => {
        failures = 0;
        showTrouble(url, null);
      };
      const failure = await readStream(url, closed, connected).catch(() => ({ status: 0, message: "" }));
      if (closed.aborted) return;
      if (!failure) return connected();
      const isFinal = failure.status >= 400 && failure.status < 500 && failure.status !== 429;
      if (isFinal) return showTrouble(url, `This page is no longer kept up to date. ${failure.message}`);
      // A proxy may end any long response, so one failure is not yet worth a word.
      if (failures > 0) {
        const cause = failure.message || "Check your network, and that the server still runs.";
        showTrouble(url, `Connection lost, so this page may be out of date. It keeps trying. ${cause}`);
      }
      await new Promise((resume) => setTimeout(resume, Math.min(500 * 2 ** failures, MAX_RETRY_MS)));
    }
  }

  /** Returns why the stream failed, or nothing at its proper end. EventSource would hide the server's reason. */
  async function readStream(url, closed, connected) {
    const silent = new AbortController();
    const response = await fetch(url, { headers: FROM_SCRIPT, signal: AbortSignal.any([closed, silent.signal]) });
    if (!response.ok) return { status: response.status, message: await errorText(response) };
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let buffer = ""; ; ) {
      const watchdog = setTimeout(() => silent.abort(), MAX_SILENCE_MS);
      const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
      if (done || closed.aborted) return { status: 0, message: "" };
      const events = (buffer + value).split("\n\n");
      buffer = events.pop();
      for (const event of events) {
        const lines = event.split("\n");
        const field = (name) =>
          lines.filter((it) => it.startsWith(`${name}:`)).map((it) => it.slice(name.length + 1).replace(/^ /, ""));
        const [[name], data] = [field("event"), field("data").join("\n")];
        if (name === "end") return null;
        if (name === "failure") return { status: parseInt(data), message: data.replace(/^\d+ /, "") };
        connected();
        if (name === "update") apply(data);
      }
    }
  }

  /** An error may also come from the server's guards as JSON, or from a proxy as a whole page. */
  async function errorText(response) {
    const text = await response.text();
    const isJson = response.headers.get("Content-Type")?.includes("json");
    const message = isJson ? JSON.parse(text).message : parse(text).textContent.trim();
    if (response.status === 401) return "You are no longer signed in. Reload the page to sign in.";
    return message?.slice(0, 2000) || `The server answered with status ${response.status}.`;
  }

  function showTrouble(url, message) {
    if (troubles.get(url) === (message ?? undefined)) return;
    if (message) troubles.set(url, message);
    else troubles.delete(url);
    const [first] = troubles.values();
    byId("connection").hidden = !first;
    byId("connection").replaceChildren(first ?? "", " ", element("a", { href: "", textContent: "Reload" }));
  }

  // Actions

  /** Says what happened. A failure stays until it is closed or another notice takes its place. */
  function notice(content, isFailure = false) {
    const box = element("div", { className: `notice ${isFailure ? "bad" : "ok"}` });
    const close = element("button", { className: "button quiet", textContent: "×", ariaLabel: "Close" });
    close.onclick = () => box.remove();
    box.append(element("div"), close);
    box.firstChild.append(content);
    byId("notices").replaceChildren(box);
    if (!isFailure) setTimeout(() => box.matches(":hover, :focus-within") || box.remove(), NOTICE_MS);
  }

  function ask(question, answer) {
    const dialog = byId("confirm");
    byId("question").textContent = question;
    dialog.querySelector("[value=yes]").textContent = answer || "Yes";
    dialog.returnValue = "";
    dialog.showModal();
    return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
  }

  const busy = new WeakSet();

  async function post(form, url, body) {
    busy.add(form);
    form.ariaBusy = "true";
    try {
      const response = await fetch(url, { method: "POST", body, headers: FROM_SCRIPT });
      if (response.redirected) return location.assign(response.url);
      if (!response.ok) return notice(await errorText(response), true);
      const answer = parse(await response.text());
      const hasFailure = Boolean(answer.querySelector(".failure"));
      notice(answer, hasFailure);
      if (!hasFailure) rowBoxes(form).forEach((box) => (box.checked = false));
      showSelection();
    } catch {
      notice("The server did not answer, so this may or may not have been done. Check before you try again.", true);
    } finally {
      busy.delete(form);
      form.ariaBusy = null;
    }
  }

  let confirmed = null;

  document.addEventListener("submit", async (event) => {
    const { target: form, submitter } = event;
    if (event.defaultPrevented) return;
    if (form.hasAttribute("data-filter")) return event.preventDefault(), filter(form);
    const question = submitter?.dataset.confirm ?? form.dataset.confirm;
    const isAction = form.hasAttribute("data-action");
    if (!isAction && (!question || confirmed === form)) return;
    event.preventDefault();
    if (busy.has(form)) return;
    // These are read now, because a live update may change the form while the question is open.
    const url = submitter?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href;
    const body = new URLSearchParams(new FormData(form, submitter));
    if (question && !(await ask(question.replace("{selection}", selection()), submitter?.textContent.trim()))) return;
    if (isAction) return post(form, url, body);
    confirmed = form;
    form.requestSubmit(submitter);
    confirmed = null;
  });

  // Lists

  const rowBoxes = (root) => all("input[data-select]", root);
  const selected = () => rowBoxes().filter((box) => box.checked);

  function selection() {
    const boxes = selected();
    return boxes.length === 1 ? boxes[0].dataset.select : `${boxes.length} workflows`;
  }

  function showSelection() {
    const [bar, every, count] = [byId("selection"), byId("select-all"), selected().length];
    if (!bar) return;
    bar.hidden = count === 0;
    setText(byId("selected"), `${count} selected`);
    if (!every) return;
    every.checked = count > 0 && count === rowBoxes().length;
    every.indeterminate = count > 0 && !every.checked;
  }

  /** Narrows a list that the page holds whole. The text is kept in the URL, so that a link shows the same rows. */
  function showFound() {
    const text = byId("find")?.value.trim().toLowerCase();
    if (text === undefined) return;
    for (const row of all("[data-row]")) row.hidden = !row.textContent.toLowerCase().includes(text);
    const url = new URL(location.href);
    if (text) url.searchParams.set("search", text);
    else url.searchParams.delete("search");
    if (url.href !== location.href) history.replaceState(null, "", url);
  }

  let filtering = new AbortController();
  let typing;

  /** Shows the page that the form asks for without leaving this one, so that the user can go on typing. */
  async function filter(form) {
    clearTimeout(typing);
    filtering.abort();
    const { signal } = (filtering = new AbortController());
    const url = new URL(form.getAttribute("action"), location.href);
    url.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    try {
      const page = new DOMParser().parseFromString(await (await fetch(url, { signal })).text(), "text/html");
      const results = page.getElementById("results");
      if (!results) return location.assign(url);
      history.replaceState(null, "", url);
      update([results]);
    } catch {
      if (!signal.aborted) notice("The server did not answer, so the list is not filtered.", true);
    }
  }

  document.addEventListener("input", ({ target, inputType }) => {
    if (target.id === "select-all") rowBoxes().forEach((box) => (box.checked = target.checked));
    if (target.type === "checkbox") showSelection();
    if (target.id === "find") showFound();
    if (target.form?.hasAttribute("data-filter")) {
      clearTimeout(typing);
      typing = setTimeout(() => filter(target.form), target.matches("select") ? 0 : TYPING_PAUSE_MS);
    }
    // The user has chosen one of the suggestions.
    if (target.dataset.suggest && (inputType ?? "insertReplacementText") === "insertReplacementText") {
      target.form.requestSubmit();
    }
  });

  document.addEventListener("focusin", async ({ target }) => {
    if (!target.dataset?.suggest) return;
    target.select();
    if (target.list.children.length) return;
    const response = await fetch(target.dataset.suggest, { headers: FROM_SCRIPT }).catch(() => null);
    if (response?.ok) target.list.replaceChildren(parse(await response.text()));
  });

  document.addEventListener("click", ({ target }) => {
    const { opens, line } = target.closest("[data-opens], [data-line]")?.dataset ?? {};
    if (opens) byId(opens).showModal();
    if (line) selectLine(byId("manifest"), Number(line));
  });

  function selectLine(editor, number) {
    const lines = editor.value.split("\n");
    const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
    editor.focus();
    editor.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
    editor.scrollTop = ((number - 1) / lines.length) * editor.scrollHeight - editor.clientHeight / 2;
  }

  // Keys

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    const isTyping = target.matches("input:not([type=checkbox]), textarea, select");
    const isTaken = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey;
    if (isTyping && key === "Escape") target.blur();
    if (isTyping || isTaken || document.querySelector("dialog[open]")) return;
    const row = target.closest("[data-row]");
    const step = (by) => {
      const rows = all("[data-row]:not([hidden])");
      rows[row ? rows.indexOf(row) + by : 0]?.querySelector("a")?.focus();
    };
    const section = () => all("#top nav a")[key - 1]?.click();
    const action = {
      "/": () => document.querySelector("main input[type=search]")?.focus(),
      "?": () => byId("keys")?.showModal(),
      j: () => step(1),
      k: () => step(-1),
      x: () => row?.querySelector("input[data-select]")?.click(),
      1: section,
      2: section,
      3: section,
    }[key];
    if (!action) return;
    event.preventDefault();
    action();
  });

  if (byId("find")) byId("find").value = new URLSearchParams(location.search).get("search") ?? "";
  showTimes(document);
  showSelection();
  showFound();
  followStreams();
  setInterval(() => document.hidden || showTimes(document), 1000);
  // A browser that goes back to a page ticks its boxes again after this script has run.
  addEventListener("pageshow", showSelection);
  document.addEventListener("visibilitychange", followStreams);
  new MutationObserver(followStreams).observe(document.body, { subtree: true, attributeFilter: ["data-live"] });

  return { apply, update, notice, ask };
})();
