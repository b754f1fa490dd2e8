// The live page. It asks for the station's state twice a second, and writes only text, never markup.
"use strict";

const WORDS = { pass: "✓ PASS", fail: "✕ FAIL", not_inspected: "? NOT INSPECTED" };
const POLL_MS = 500, LOST_MS = 3000;
const $ = (id) => document.getElementById(id);
const asked = new URLSearchParams(location.search).get("product");
let state = null, heardAt = performance.now(), opened = null, query = null, isLoading = false;

function element(tag, text = "", attributes = {}, namespace = "http://www.w3.org/1999/xhtml") {
  const made = document.createElementNS(namespace, tag);
  made.textContent = text;
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

const when = (time) => new Date(time).toLocaleString();
const nameOf = (row) => (row.part ? `Part ${row.part}` : `No. ${row.id}`);
const sentence = (text) => (text ? text[0].toUpperCase() + text.slice(1) : "");
const overruleOf = (row) =>
  row.overruled_to ? `Overruled to ${row.overruled_to} by ${row.overruled_by}: ${row.overruled_why}` : "";

function age(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)}\u00a0s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)}\u00a0min` : `${Math.floor(seconds / 3600)}\u00a0h`;
}

async function request(path, parameters = {}, body = undefined, limit = 60000) {
  const signal = AbortSignal.timeout(limit), headers = { "Content-Type": "application/json" };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
  const answer = await fetch(`${path}?${new URLSearchParams(parameters)}`, { ...options, signal });
  const data = answer.status === 204 ? null : await answer.json();
  if (!answer.ok) throw new Error(typeof data.detail === "string" ? data.detail : "Fill in each field.");
  return data;
}

// A list is drawn again only if it has changed, so that no button vanishes under a finger.
function fill(id, items, draw, empty = "") {
  const key = JSON.stringify(items);
  if ($(id).drawn === key) return;
  $(id).drawn = key;
  $(id).replaceChildren(...(items.length || !empty ? items.map(draw) : [element("li", empty)]));
}

function partItem(row) {
  const item = element("li"), button = element("button", "", { type: "button" });
  const word = row.after ? `${WORDS[row.before]} → ${WORDS[row.after]}` : WORDS[row.verdict];
  const isUnasked = row.after && row.overruled_to !== row.after;
  button.append(
    element("strong", word, { class: row.after || row.verdict }),
    ` ${nameOf(row)}`,
    element("time", `${when(row.checked_at)} ${row.message ? `· ${row.message}` : ""}`),
    element("strong", isUnasked ? "⚠ Nobody asked for this change." : overruleOf(row)),
  );
  button.onclick = () => open(row);
  item.append(button);
  return item;
}

function showBanner(kind, word, part, why) {
  $("live").className = kind;
  for (const [id, text] of Object.entries({ word, part, why })) {
    if ($(id).textContent !== text) $(id).textContent = text;
  }
  $("open-last").hidden = !state?.last || kind === "lost" || kind === "trouble";
}

function showLive() {
  const silent = performance.now() - heardAt, last = state?.last;
  if (silent > LOST_MS) {
    const why = "What is shown here is out of date.";
    return showBanner("lost", "⚠ NO CONNECTION", `Nothing from the station for ${age(silent / 1000)}`, why);
  }
  if (!state) return;
  if (state.trouble) return showBanner("trouble", "⚠ NOT READY", sentence(state.trouble), "");
  if (!last) return showBanner("quiet", "WAITING", "No part has come yet", "");
  if (state.idle_seconds > state.quiet) {
    const why = `The last was ${nameOf(last)}, at ${when(last.checked_at)}: ${last.verdict.replace("_", " ")}.`;
    return showBanner("quiet", "NO PARTS", `Quiet for ${age(state.idle_seconds)}`, why);
  }
  showBanner(last.verdict, WORDS[last.verdict], nameOf(last), overruleOf(last) || sentence(last.message));
}

// A picture is shown only beside its own verdict, and only one is on its way at a time.
function showPicture() {
  const picture = $("picture"), wanted = state.last?.has_picture ? state.last.id : null;
  picture.hidden = !wanted;
  picture.style.visibility = picture.shows === wanted ? "visible" : "hidden";
  if (!wanted || isLoading || picture.tried === wanted) return;
  isLoading = true;
  picture.tried = wanted;
  picture.onload = picture.onerror = (event) => {
    isLoading = false;
    picture.shows = event.type === "load" ? wanted : null;
    showPicture();
  };
  picture.src = `verdicts/${wanted}/picture`;
}

function showChart() {
  const width = $("chart").clientWidth, shapes = [];
  const add = (tag, text, attributes) => shapes.push(element(tag, text, attributes, $("chart").namespaceURI));
  const y = (ratio) => 140 - 40 * Math.log2(Math.min(Math.max(ratio, 0.4), 8));
  for (const ratio of [0.5, 1, 2, 4, 8]) {
    add("line", "", { x1: 46, x2: width, y1: y(ratio), y2: y(ratio), class: ratio === 1 ? "limit" : "" });
    add("text", ratio === 1 ? "limit" : `${ratio}×`, { x: 0, y: y(ratio) + 5 });
  }
  const points = state.chart.slice(-Math.floor((width - 64) / 8));
  const gap = (width - 64) / Math.max(points.length - 1, 30);
  points.forEach(({ verdict, ratio }, at) => {
    const mark = { pass: "●", fail: "✕", not_inspected: "?" }[verdict];
    add("text", mark, { x: 56 + at * gap, y: y(ratio ?? 8), class: `mark ${verdict}` });
  });
  $("chart").replaceChildren(...shapes);
}

function showYield() {
  const share = (passed, all) => `${((100 * passed) / all).toFixed(1)} %`;
  const { pass = 0, fail = 0, not_inspected: missed = 0 } = state.totals, all = pass + fail + missed;
  const passed = state.chart.filter((row) => row.verdict === "pass").length;
  $("yield").textContent = all ? share(passed, state.chart.length) : "";
  $("totals").textContent = all
    ? `Of the last ${state.chart.length} parts, before overrules. In all, ${share(pass, all)}: ` +
      `${pass} passed, ${fail} failed, ${missed} not inspected.`
    : "No parts yet.";
}

function showTeaching() {
  const own = state.teaching, isReady = own.status === "ready";
  const summary = isReady
    ? `The new reference was taught ${own.taught} part(s). Of ${own.checked} kept parts, ` +
      `${own.changes.length} would change their verdict. ` +
      (own.unmet ? `${own.unmet} overruled part(s) would still not get the operator's verdict. ` : "")
    : "";
  $("teaching").textContent = $("teaching").refusal || summary + (own.message || "");
  $("teach").disabled = own.status === "running";
  fill("changes", own.changes || [], partItem);
  $("switch").hidden = !isReady;
  $("undo").hidden = !state.can_undo;
  $("switching").hidden = !isReady && !state.can_undo;
}

function show() {
  fill("products", state.products, (name) => {
    const current = name === state.product ? { "aria-current": "page" } : {};
    return element("a", name, { href: `?${new URLSearchParams({ product: name })}`, ...current });
  });
  fill("warnings", state.drift, (text) => element("p", `⚠ ${text}`));
  fill("rejects", state.rejects, partItem, "None.");
  fill("events", state.events, (event) => {
    const item = element("li", event.message + (event.who ? ` By ${event.who}.` : ""));
    item.append(element("time", when(event.at)));
    return item;
  });
  $("reference").href = `references/${state.reference_sha256}`;
  $("reference").download = `${state.product}.ref`;
  for (const part of [showLive, showPicture, showChart, showYield, showTeaching]) part();
}

async function poll() {
  try {
    state = await request("state", asked ? { product: asked } : {}, undefined, LOST_MS);
    heardAt = performance.now();
    show();
  } catch {
    // The banner says so when this goes on.
  }
  setTimeout(poll, POLL_MS);
}

function open(row) {
  opened = row;
  $("detail-title").textContent = `${WORDS[row.verdict]} · ${nameOf(row)}`;
  const score = row.score === null ? "" : `Its score is ${(row.score / row.threshold).toFixed(2)}× the limit.`;
  const kept = row.has_picture ? "" : "Its picture was not kept.";
  const lines = [`${row.product}, ${when(row.checked_at)}. ${score}`, sentence(row.message), overruleOf(row), kept];
  $("detail-text").textContent = lines.filter(Boolean).join("\n");
  $("detail-picture").removeAttribute("src");
  $("detail-picture").hidden = !row.has_picture;
  if (row.has_picture) $("detail-picture").src = `verdicts/${row.id}/picture`;
  for (const button of $("overrule").querySelectorAll("[value]")) {
    button.hidden = button.value === (row.overruled_to || row.verdict);
  }
  $("overrule").why.value = $("detail-error").textContent = "";
  $("detail").showModal();
}

async function search(earlier = []) {
  try {
    const rows = await request("verdicts", earlier.length ? { ...query, before: earlier.at(-1).id } : query);
    fill("found", [...earlier, ...rows], partItem, "Nothing was found.");
    $("more").hidden = rows.length < 50;
    $("more").onclick = () => search([...earlier, ...rows]);
  } catch (error) {
    fill("found", [`The search failed: ${error.message}`], (text) => element("li", text));
  }
}

async function teachingStep(path, body) {
  $("teaching").refusal = "";
  try {
    await request(path, { product: state.product }, body);
  } catch (error) {
    $("teaching").refusal = error.message;
  }
}

$("open-last").onclick = () => open(state.last);
$("close").onclick = () => $("detail").close();
$("teach").onclick = () => teachingStep("teach", {});

// The Enter key must not choose between good and bad, or between switching and undoing.
for (const form of [$("overrule"), $("switching")]) {
  form.onkeydown = (event) => event.key !== "Enter" || event.target.tagName === "BUTTON";
}

$("overrule").onsubmit = async (event) => {
  event.preventDefault();
  const { who, why } = event.target;
  try {
    await request(`verdicts/${opened.id}/overrule`, {}, { verdict: event.submitter.value, who: who.value, why: why.value });
    $("switching").who.value = who.value;
    $("teaching").refusal = "";
    $("detail").close();
    if (query) search();
  } catch (error) {
    $("detail-error").textContent = `It was not saved. ${error.message}`;
  }
};

$("switching").onsubmit = (event) => {
  event.preventDefault();
  const path = event.submitter.value, { reference_sha256 } = path === "switch" ? state.teaching : state;
  teachingStep(path, { reference_sha256, who: event.target.who.value });
};

$("search").onsubmit = (event) => {
  event.preventDefault();
  const { part, since, until } = Object.fromEntries(new FormData(event.target));
  query = { part: part.trim() };
  if (since) query.since = new Date(since).toISOString();
  if (until) query.until = new Date(new Date(until).getTime() + 59999).toISOString();
  search();
};

setInterval(showLive, POLL_MS);
poll();
