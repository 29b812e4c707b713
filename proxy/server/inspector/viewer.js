// Shows one picture of the report enlarged, and steps through the others.

let viewable = []; // Each has a `view`, its `image` and a `title`, in the order of the report.

function enlarge(item) {
  const { view, image, title } = item;
  const items = viewable.filter((each) => each.image.naturalWidth); // The browser could not decode the others.
  const index = items.indexOf(item);
  if (index < 0) return;
  const shown = picture(view, image, 1);
  function adjust() {
    const zoom = $("viewer-zoom").value;
    shown.style.setProperty("--width", `${view.size.width * (Number(zoom) || 1)}px`);
    $("enlarged").classList.toggle("fit", zoom === "fit");
    $("enlarged").classList.toggle("no-grid", !$("viewer-grid").checked);
  }
  $("viewer-zoom").onchange = $("viewer-grid").onchange = adjust;
  // The steps go round, so that a button which has the focus is never disabled.
  $("viewer-previous").onclick = () => enlarge(items.at(index - 1));
  $("viewer-next").onclick = () => enlarge(items[(index + 1) % items.length]);
  $("viewer-steps").hidden = items.length < 2;
  $("viewer-place").textContent = `${index + 1} of ${items.length}`;
  $("viewer-title").replaceChildren(...title);
  $("enlarged").replaceChildren(shown);
  adjust();
  $("viewer").showModal();
  $("enlarged").scrollTo(0, 0);
}

$("viewer-close").onclick = () => $("viewer").close();
$("viewer").onkeydown = ({ key, target }) => {
  const needsArrows = target === $("viewer-zoom") || (target === $("enlarged") && target.scrollWidth > target.clientWidth);
  if (!needsArrows) ({ ArrowLeft: $("viewer-previous"), ArrowRight: $("viewer-next") })[key]?.click();
};
