// Fetches the page again and again, and copies the changes into the parts marked data-live.

const PAUSE_MS = 2000;
const PATIENCE_MS = 10000;
// A page that is slow to draw is asked for less often, so that open tabs cannot keep the tracker busy.
const PAUSES_PER_WAIT = 10;

const offline = document.getElementById("offline");
const dialog = document.getElementById("snooze");
const filters = document.getElementById("filters");
let timer, asking;
let answeredAt = new Date();

// From the origin, because fetch refuses an address that still carries the token.
const address = (path) => new URL(path, location.origin + location.pathname);

// Nodes are kept where they can be, so that focus, a selection and a click in progress survive.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  news.forEach((node, index) => (index < olds.length ? morph(olds[index], node) : old.append(node)));
  olds.slice(news.length).forEach((node) => node.remove());
}

function showOutage(what) {
  document.body.classList.toggle("outdated", Boolean(what));
  offline.hidden = !what;
  const text = what ? `${what} This is how things stood at ${answeredAt.toISOString().slice(11, 19)} UTC.` : "";
  if (offline.textContent !== text) offline.textContent = text;
}

function show(status, text) {
  const page = new DOMParser().parseFromString(text, "text/html");
  if (page.body.dataset.status === document.body.dataset.status) {
    for (const part of document.querySelectorAll("[data-live]")) morph(part, page.getElementById(part.id));
    document.title = page.title;
    answeredAt = new Date();
    showOutage("");
  } else if (page.body.dataset.status && status !== 503) {
    location.reload();
  } else {
    showOutage(page.getElementById("problem")?.textContent ?? `The tracker answers with error ${status}.`);
  }
}

async function refresh() {
  clearTimeout(timer);
  asking?.abort();
  const mine = (asking = new AbortController());
  const began = performance.now();
  const giveUp = setTimeout(() => mine.abort(), PATIENCE_MS);
  let pause = PAUSE_MS;
  try {
    const answer = await fetch(address(location.search), { signal: mine.signal });
    const text = await answer.text();
    if (answer.ok) pause = Math.min(Math.max(pause, PAUSES_PER_WAIT * (performance.now() - began)), PATIENCE_MS);
    show(answer.status, text);
  } catch {
    if (mine === asking) showOutage("The tracker cannot be reached.");
  }
  clearTimeout(giveUp);
  if (mine === asking) timer = setTimeout(refresh, document.hidden ? 15 * PAUSE_MS : pause);
}

function go(search) {
  history.replaceState(null, "", search || location.pathname);
  refresh();
}

async function command(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  const answer = await fetch(address(path), { method, headers, body: JSON.stringify(body) });
  if (!answer.ok) throw new Error(await answer.text());
  refresh();
}

filters?.addEventListener("submit", (event) => event.preventDefault());
filters?.addEventListener("input", () => {
  const query = String(new URLSearchParams([...new FormData(filters)].filter(([, value]) => value)));
  go(query && `?${query}`);
});

document.addEventListener("click", (event) => {
  const target = event.target.closest("a, button");
  const { snooze, close, cancel, inPlace } = target?.dataset ?? {};
  if (snooze !== undefined) {
    dialog.showModal();
    dialog.querySelector("input:invalid")?.focus();
  } else if (close !== undefined) {
    dialog.close();
  } else if (cancel !== undefined) {
    command("DELETE", `api/snoozes/${encodeURIComponent(cancel)}`).catch((error) =>
      alert(`The snooze was not cancelled: ${error.message}`),
    );
  } else if (inPlace !== undefined && !(event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    go(target.search);
  }
});

dialog.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { pattern, minutes, reason } = Object.fromEntries(new FormData(event.target));
  const [problem, button] = [dialog.querySelector(".notice"), dialog.querySelector(".primary")];
  button.disabled = problem.hidden = true;
  try {
    await command("POST", "api/snoozes", { pattern: pattern.trim(), reason, duration_ms: minutes * 60000 });
    dialog.close();
    event.target.reset();
  } catch (error) {
    problem.hidden = false;
    problem.textContent = `Nothing was snoozed: ${error.message}`;
  }
  button.disabled = false;
});

document.addEventListener("visibilitychange", () => document.hidden || refresh());
timer = setTimeout(refresh, PAUSE_MS);
