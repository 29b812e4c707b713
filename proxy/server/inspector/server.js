// The calls to the proxy, and the list of its models.

const RETRY_MILLISECONDS = 2000;
let servedModels = [];
let nextListing;

// Paths are relative, so that the page also works behind a prefix. A failure is thrown with a sentence for the user.
async function call(path, options = {}) {
  const key = $("key").value.trim();
  if (/[^ -~]/.test(key)) throw keyError("The API key holds a character that no key has. Was more copied than the key?");
  const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw Object.assign(new Error("The proxy cannot be reached."), { isOutage: true });
  });
  if (response.ok) return parseJson(await response.text());
  if (response.status === 401) throw keyError(key ? "This API key is not accepted." : "Enter an API key.");
  const { error } = await response.json().catch(() => ({}));
  const message = error?.code ? `${response.status} ${error.code}: ${error.message}` : `HTTP ${response.status}`;
  throw Object.assign(new Error(message), { status: response.status, isOutage: response.status >= 502 });
}

function keyError(message) {
  $("key-field").hidden = false;
  return Object.assign(new Error(message), { isAboutKey: true });
}

// Asks until there is an answer, so that the list fills once the engine is back. It then resolves to whether it had to wait.
async function listModels() {
  clearTimeout(nextListing);
  try {
    servedModels = (await call("../v1/models")).data.map((card) => card.id);
  } catch (error) {
    showIn("models-problem", error.message);
    if (error.isAboutKey) return false;
    return new Promise((resolve) => {
      nextListing = setTimeout(() => listModels().then(() => resolve(true)), RETRY_MILLISECONDS);
    });
  }
  showIn("models-problem");
  selectModel(servedModels.includes($("model").value) ? $("model").value : servedModels[0]);
  return false;
}

// A name that is not served is listed for as long as it is selected.
function selectModel(name) {
  const options = servedModels.map((id) => new Option(id, id));
  if (name && !servedModels.includes(name)) options.push(new Option(`${name} (not listed)`, name));
  $("model").replaceChildren(...options);
  $("model").value = name;
}
