// What the user has typed and attached, and the chat request that it makes.

const LONGEST_EDITED = 100_000; // A text box with more characters than this freezes the page while it is laid out.
let attachments = []; // Each has a `name`, a data `url`, and perhaps an `error`.
let longText = null; // A request too long for the text box is held here, with a `name` and its `text`.
let replacedTexts = []; // Each has the `name` and `text` of a request that gave way, and what it was replaced `by`.

const requestText = () => (longText?.text ?? $("request").value).trim();
const hasInput = () => Boolean(attachments.length || requestText());

function setRequestText(text, name) {
  longText = text.length > LONGEST_EDITED ? { name, text } : null;
  $("request").value = longText ? "" : text;
  $("request-field").hidden = Boolean(longText);
}

// What was there can be brought back, since nobody expects a file to take the place of their question.
function replaceRequestText(text, by) {
  if (requestText() && requestText() !== text.trim()) replacedTexts.push({ name: longText?.name, text: requestText(), by });
  setRequestText(text, by);
}

// `changed` is called when the user has brought a text back.
function showReplaced(changed) {
  const last = replacedTexts.at(-1);
  const undo = () => { replacedTexts.pop(); setRequestText(last.text, last.name); changed(); };
  showIn("replaced", ...(last ? [`${abbreviated(last.by)} replaced the text that was here.`, button("", "Undo", undo, "Undo")] : []));
}

// Returns the request if the text is one, and otherwise a warning if it looks as if it was meant to be.
function parsedRequest(text) {
  const asQuestion = "It is shown as a plain question.";
  if (/^(\$\s*)?curl(\.exe)?\s/.test(text)) {
    return { warning: `This looks like a curl command. Paste only its JSON, which follows -d. ${asQuestion}` };
  }
  if (!/^([{[]|```)|\bmessages["']?\s*[:=]\s*\[/.test(text)) return {};
  try {
    const body = parseJson(text);
    if (!Array.isArray(body)) return { body };
    return { warning: `This is a list, and a request is an object: {"messages": [...]}. ${asQuestion}` };
  } catch (error) {
    return { warning: `This looks like JSON, but is not valid: ${error.message}. ${asQuestion}` };
  }
}

// The text is changed too, so that it and the list of models never disagree.
function renameModel(name) {
  const { body } = parsedRequest(requestText());
  if (body?.model) setRequestText(JSON.stringify({ ...body, model: name }, null, 2), longText?.name);
}

// Returns the `body`, the `notices` for the user, and the attachments by their `places` in the body.
function buildRequest() {
  const text = requestText();
  const { body: pasted, warning } = parsedRequest(text);
  const notices = warning ? [warning] : [];
  if (typeof pasted?.model === "string") selectModel(pasted.model);
  else if (!servedModels.includes($("model").value)) selectModel(servedModels[0]);
  const question = { role: "user", content: text || $("request").placeholder };
  const body = { ...(pasted ?? { messages: [question] }) };
  body.model ??= $("model").value || undefined;

  const usable = attachments.filter((file) => !file.isLeftOut);
  if (!usable.length || !Array.isArray(body.messages)) return { body, notices, places: new Map() };

  const joinsLast = body.messages.at(-1)?.role === "user";
  if (!joinsLast) body.messages.push({ role: "user", content: [] });
  const message = body.messages.at(-1);
  const parts = Array.isArray(message.content) ? message.content : [{ type: "text", text: message.content }];
  // A question follows its images. In a pasted request they come last, so that its own parts keep their numbers.
  const first = pasted ? parts.length : 0;
  message.content = parts.toSpliced(first, 0, ...usable.map(partFor));
  const where = joinsLast ? "last message" : "end, as a new user message";
  if (pasted) notices.push(`${counted(usable.length, "attached file")} added to the request's ${where}.`);
  const placeOf = (index) => `messages[${body.messages.length - 1}].content[${first + index}]`;
  return { body, notices, places: new Map(usable.map((file, index) => [placeOf(index), file])) };
}

function partFor({ name, url }) {
  return url.startsWith("data:image/") ? { type: "image_url", image_url: { url } } : { type: "file", file: { filename: name, file_data: url } };
}

// A JSON file without messages is data to ask about, like any other file.
async function attach(file) {
  try {
    const json = file.name.toLowerCase().endsWith(".json") ? await file.text() : "";
    if (json.includes('"messages"')) return replaceRequestText(json, file.name);
    attachments.push({ name: file.name, size: file.size, url: await dataUrl(file) });
  } catch (error) {
    attachments.push({ name: file.name, size: file.size, error: error.message, isLeftOut: true });
  }
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });
}

// The page leaves these out and the proxy does not, so the report is not that of the request as the user gave it.
function leftOutFiles() {
  const names = attachments.filter((file) => file.isLeftOut).map((file) => abbreviated(file.name));
  if (!names.length) return [];
  return [`This report leaves out ${counted(names.length, "file")} that cannot be read: ${names.join(", ")}. A request with such a file is refused.`];
}

// `changed` is called when the user has removed something.
function showFiles(changed) {
  function row(file, remove) {
    const size = file.size < 1e6 ? `${Math.ceil(file.size / 1e3)} kB` : `${(file.size / 1e6).toFixed(1)} MB`;
    const words = element("div", "", Object.assign(element("b", "", abbreviated(file.name)), { title: file.name }), " ", element("span", "faint", size));
    if (file.error) words.append(element("p", "bad", file.error));
    const removal = button("", `Remove ${file.name}`, () => { remove(); changed(); }, "×");
    return element("li", "", (file.thumbnail ??= thumbnail(file)), words, removal);
  }
  const rows = attachments.map((file) => row(file, () => attachments.splice(attachments.indexOf(file), 1)));
  if (longText) rows.push(row({ name: longText.name, size: longText.text.length }, () => setRequestText("")));
  $("files-list").replaceChildren(...rows);
  $("remove-files").hidden = attachments.length < 2;
  showReplaced(changed);
}

// A file that the browser cannot draw is shown by its extension.
function thumbnail({ name, url }) {
  const box = element("span", "thumbnail", /\.(\w{1,4})$/.exec(name)?.[1].toUpperCase() ?? "TEXT");
  const onload = ({ target }) => box.replaceChildren(target);
  if (url?.startsWith("data:image/")) Object.assign(new Image(), { className: "thumbnail", alt: "", onload, src: url });
  return box;
}
