// Draws each image as it was received and as the model sees it.

const FINE_GRID = 64; // From this many cells on, the lines are drawn thin.
// For each EXIF orientation from 1 to 8, this matrix sets a picture upright about its centre.
const UPRIGHT = [[1, 0, 0, 1], [-1, 0, 0, 1], [-1, 0, 0, -1], [1, 0, 0, -1], [0, 1, 1, 0], [0, 1, -1, 0], [0, -1, -1, 0], [0, -1, 1, 0]];

// The report has an entry for each slice. They are shown together, beside the whole image that they follow.
function imageEntries(images, nameOf) {
  const sources = [];
  viewable = [];
  for (const image of images) {
    const before = sources.at(-1)?.[0];
    if (image.slice && before?.param === image.param && before.page === image.page) sources.at(-1).push(image);
    else sources.push([image]);
  }
  return sources.map((pieces) => {
    const [{ param, page, frames }] = pieces;
    const { slice } = pieces.at(-1);
    const name = [nameOf(param), page && `page ${page}`, frames > 1 && `first of ${frames} frames`].filter(Boolean).join(", ");
    const seen = pieces.filter((piece) => piece.sent).map(seenView);
    // The report does not repeat a whole document for each of its pages, so a page is shown only as the model sees it.
    const views = page && seen.length ? seen : [receivedView(pieces), ...seen];
    const figures = element("div", "pair", ...views.map((view) => figure(view, name)));
    const entry = element("div", slice ? "entry sliced" : "entry", element("code", "faint", name), figures);
    if (pieces.some((piece) => piece.detail_lost)) {
      entry.append(element("p", "warning", element("code", "", "detail_lost"), " The model sees this too small to read ordinary print."));
    }
    return entry;
  });
}

// A view has a `title`, `facts` for its caption, a `url`, the `size` to draw at, and perhaps a `crop`, `lines` and an `orientation`.
function receivedView(pieces) {
  const [{ received, sent }] = pieces;
  const slices = pieces.filter((piece) => piece.slice);
  const gridIfRefused = !sent && received.grid && gridLines(received.grid);
  return {
    title: "Received",
    facts: [dimensions(received), ...cost(received)],
    url: received.orientation > 1 ? withoutExif(received.url) : received.url,
    orientation: received.orientation,
    size: received,
    lines: slices.length ? sliceLines(received, slices) : gridIfRefused,
  };
}

// Some browsers follow the EXIF of a WebP and others do not. None does once its flag, in byte 20 of the file, is cleared.
function withoutExif(url) {
  const start = url.indexOf(",") + 1;
  const header = atob(url.slice(start, start + 28));
  const flags = String.fromCharCode(header.charCodeAt(20) & ~8);
  return url.slice(0, start) + btoa(header.slice(0, 20) + flags) + url.slice(start + 28);
}

function seenView({ sent, effective, slice }) {
  const size = effective ?? sent;
  const title = effective ? "The model sees" : "The engine gets";
  return {
    title: slice ? `Slice ${slice.number} of ${slice.count}` : title,
    facts: [dimensions(size), effective?.crop && "cropped", ...cost(sent), dimensions(size) !== dimensions(sent) && `sent as ${dimensions(sent)}`],
    url: sent.url,
    size,
    crop: effective?.crop,
    lines: sent.grid && gridLines(sent.grid),
  };
}

const dimensions = ({ width, height }) => `${width}×${height}`;

function cost({ grid, tokens }) {
  return [grid?.columns * grid?.rows > 1 && `${grid.columns}×${grid.rows} grid`, tokens ? counted(tokens, "token") : "a shape that the model refuses"];
}

function figure(view, name) {
  const caption = () => [element("b", "", view.title), " ", element("span", "faint", view.facts.filter(Boolean).join(" · "))];
  const blank = element("div", "stage faint", view.url ? "The browser cannot show this format." : "The report has no picture of this.");
  const made = element("figure", "", blank, element("figcaption", "", ...caption()));
  if (!view.url) return made;
  const image = new Image();
  const item = { view, image, title: [`${name}: `, ...caption()] };
  const stage = button("stage", `Enlarge: ${view.title}`, () => enlarge(item));
  viewable.push(item);
  blank.replaceWith(stage);
  // A preview has no more pixels than its place on the screen, since a report can hold a hundred of them.
  const scale = () => Math.min(1, (stage.clientWidth * devicePixelRatio) / Math.max(view.size.width, view.size.height));
  image.onload = () => stage.isConnected && stage.append(picture(view, image, scale()));
  image.onerror = () => stage.replaceWith(blank);
  image.src = view.url;
  return made;
}

// The image is cropped and scaled as the model's processor would do it, so what is lost there is lost here too.
function picture({ size, crop, lines, orientation }, image, scale) {
  const canvas = Object.assign(element("canvas", ""), { width: Math.ceil(size.width * scale), height: Math.ceil(size.height * scale) });
  const { left, top, right, bottom } = crop ?? { left: 0, top: 0, right: image.naturalWidth, bottom: image.naturalHeight };
  const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  context.transform(canvas.width, 0, 0, canvas.height, canvas.width / 2, canvas.height / 2);
  context.transform(...UPRIGHT[(orientation ?? 1) - 1], 0, 0);
  context.drawImage(image, left, top, right - left, bottom - top, -0.5, -0.5, 1, 1);
  const made = element("div", "picture", canvas, ...(lines ? [overlay(lines)] : []));
  made.style.setProperty("--aspect", size.width / size.height);
  return made;
}

function gridLines({ columns, rows }) {
  const lines = (count, line) => Array.from({ length: count + 1 }, (_, at) => line(at)).join("");
  const path = lines(columns, (x) => `M${x} 0V${rows}`) + lines(rows, (y) => `M0 ${y}H${columns}`);
  return { width: columns, height: rows, path, isFine: columns * rows >= FINE_GRID };
}

function sliceLines({ width, height }, pieces) {
  const outline = ({ left, top, right, bottom }) => `M${left} ${top}H${right}V${bottom}H${left}Z`;
  return { width, height, path: pieces.map((piece) => outline(piece.slice.box)).join(""), isFine: false };
}

function overlay(lines) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", `0 0 ${lines.width} ${lines.height}`);
  svg.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("d", lines.path);
  path.classList.toggle("fine", lines.isFine);
  svg.append(path);
  return svg;
}
