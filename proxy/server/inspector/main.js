// Connects the forms to the report.

let running = new AbortController();

// A captured request is named in the address, so that a link opens it and the browser's history goes back to it.
const capturedId = () => new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("id");

function leaveCapture() {
  if (capturedId()) history.pushState(null, "", location.pathname);
  showIn("capture");
}

function explain() {
  leaveCapture();
  showFiles(refresh);
  return run(explainTyped);
}

async function explainTyped(signal) {
  const { body, notices, places } = buildRequest();
  const report = await call("explain?data=true", { method: "POST", body: JSON.stringify(body), signal });
  signal.throwIfAborted();
  noteFileErrors(report.refusal, places);
  if ([...places.values()].some((file) => file.isLeftOut)) return explainTyped(signal);
  showFiles(refresh);
  $("notices").replaceChildren(...notices.map((notice) => element("p", "", notice)));
  showReport(report, places, leftOutFiles());
}

function openCapture(id) {
  const query = `id=${encodeURIComponent(id)}`;
  $("capture-id").value = id;
  showNothing();
  showIn("capture");
  return run(async (signal) => {
    const capture = await call(`capture?${query}`, { signal }).catch((error) => {
      if (error.status === 404) $("key-field").hidden = false; // It may be another key's, even if the proxy asks for none.
      throw error;
    });
    signal.throwIfAborted();
    showCapture(id, capture, (page) => showCapturedPage(capture, page));
    revealOutput();
    await explainCaptured(query, { signal }, "This is what the proxy would do with the captured request now.");
  });
}

async function showCapturedPage({ route, request }, page) {
  const body = JSON.stringify({ ...request, vlm_proxy: { ...request.vlm_proxy, pages: page } });
  const caveat = `This is what the proxy would do now with page ${page} of the captured request.`;
  await run((signal) => explainCaptured(`route=${encodeURIComponent(route)}`, { body, signal }, caveat));
  $($("report").hidden ? "problem" : "images-card").scrollIntoView();
}

async function explainCaptured(query, options, caveat) {
  const report = await call(`explain?data=true&${query}`, { method: "POST", ...options });
  options.signal.throwIfAborted();
  showReport(report, new Map(), [caveat]);
}

// Does the work in place of any that is under way. If it fails, the failure takes the place of the report.
async function run(work) {
  const signal = begin("Working…");
  try {
    await work(signal);
  } catch (error) {
    if (signal.aborted) return;
    showNothing();
    showIn("problem", error.message);
    if (error.isOutage) relistAfterOutage();
  }
  $("hint").hidden = true;
  showIn("status");
  $("report").classList.remove("outdated");
}

// If the models cannot be listed either, the request is explained again once they can.
async function relistAfterOutage() {
  if (await listModels()) renew();
}

// Abandons the call that is under way, and marks what is shown as no longer current.
function begin(status) {
  running.abort();
  running = new AbortController();
  showIn("status", status);
  $("report").classList.add("outdated");
  return running.signal;
}

// A file that cannot be read is left out from then on, so that it does not stand in the way of the others.
function noteFileErrors(refusal, places) {
  for (const [place, file] of places) {
    const isAtFault = refusal?.param === place;
    file.isLeftOut = isAtFault && refusal.code === "invalid_media";
    file.error = isAtFault && (file.isLeftOut ? refusal.message.replace(`${place}: `, "") : "The refusal is about this file.");
  }
}

// On a narrow screen the output lies below the forms, out of sight.
function revealOutput() {
  if ($("output").offsetTop > $("inputs").offsetTop) $("output").scrollIntoView();
}

function showNothing() {
  $("report").hidden = true;
  $("notices").replaceChildren();
  showIn("problem");
}

// Shows the captured request that the address names, or else the form's.
function renew() {
  return capturedId() ? openCapture(capturedId()) : refresh();
}

function refresh() {
  if (hasInput()) return explain();
  leaveCapture();
  running.abort();
  showFiles(refresh);
  showNothing();
  showIn("status");
  $("hint").hidden = false;
}

async function addFiles(files) {
  if (!files.length) return;
  begin("Reading…");
  for (const file of files) await attach(file);
  refresh();
}

// Text that is pasted or dropped outside the boxes is taken as the request.
function receive(event, data) {
  const [files, text] = [[...data.files], data.getData("text")];
  const isForABox = event.target.matches?.("textarea, input:not([type=file])");
  if (files.length) {
    if (event.type === "drop") event.preventDefault();
    return addFiles(files);
  }
  if (isForABox || $("viewer").open || !text.trim()) return;
  event.preventDefault();
  replaceRequestText(text, "Pasted request");
  refresh();
}

$("capture-form").onsubmit = (event) => {
  event.preventDefault();
  history.pushState(null, "", `#id=${encodeURIComponent($("capture-id").value.trim())}`);
  renew();
};
window.onpopstate = renew;
$("form").onsubmit = (event) => { event.preventDefault(); explain().then(revealOutput); };
$("model").onchange = ({ target }) => { renameModel(target.value); selectModel(target.value); refresh(); };
$("key").onchange = () => {
  running.abort(); // What the last key was shown is not this key's to see.
  showNothing();
  showIn("capture");
  listModels().then(renew);
};
$("files").onchange = ({ target }) => { addFiles([...target.files]); target.value = ""; };
$("remove-files").onclick = () => { attachments = []; refresh(); };
$("request").oninput = () => {
  if (capturedId() || (!$("hint").hidden && $("status").hidden)) return; // Nothing is shown or under way that could be outdated.
  begin("The request has changed since this report. Press Explain to renew it.");
};
$("request").onpaste = (event) => {
  const { value, selectionStart, selectionEnd } = event.target;
  const whole = value.slice(0, selectionStart) + event.clipboardData.getData("text") + value.slice(selectionEnd);
  if (whole.length <= LONGEST_EDITED) return;
  event.preventDefault();
  setRequestText(whole, "Pasted request");
  refresh();
};
document.onpaste = (event) => { receive(event, event.clipboardData); };
document.ondragover = (event) => { event.preventDefault(); document.body.classList.add("dragging"); };
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  document.body.classList.remove("dragging");
  receive(event, event.dataTransfer);
};
listModels();
if (capturedId()) renew();
