// Connects the form to the report.

let running = new AbortController();

async function explain() {
  const signal = begin("Working…");
  showFiles(refresh);
  try {
    const { body, notices, places } = buildRequest();
    const report = await call("explain?data=true", { method: "POST", body: JSON.stringify(body), signal });
    if (signal.aborted) return;
    noteFileErrors(report.refusal, places);
    if ([...places.values()].some((file) => file.isLeftOut)) return await explain();
    showFiles(refresh);
    $("notices").replaceChildren(...notices.map((notice) => element("p", "", notice)));
    showReport(report, places);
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
  if (await listModels()) refresh();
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
    file.error = isAtFault ? refusal.message.replace(`${place}: `, "") : null;
    file.isLeftOut = isAtFault && refusal.code === "invalid_media";
  }
}

function showNothing() {
  $("report").hidden = true;
  $("notices").replaceChildren();
  showIn("problem");
}

function refresh() {
  if (hasInput()) return explain();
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

$("form").onsubmit = (event) => { event.preventDefault(); explain(); };
$("model").onchange = ({ target }) => { renameModel(target.value); selectModel(target.value); refresh(); };
$("key").onchange = () => listModels().then(refresh);
$("files").onchange = ({ target }) => { addFiles([...target.files]); target.value = ""; };
$("remove-files").onclick = () => { attachments = []; refresh(); };
$("request").oninput = () => {
  if (!$("hint").hidden && $("status").hidden) return; // Nothing is shown or under way that could be outdated.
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
document.onpaste = (event) => { addFiles([...event.clipboardData.files]); };
document.ondragover = (event) => { event.preventDefault(); document.body.classList.add("dragging"); };
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  document.body.classList.remove("dragging");
  if (event.dataTransfer.files.length) event.preventDefault();
  addFiles([...event.dataTransfer.files]);
};
listModels();
