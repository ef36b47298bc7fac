// The process map: one drawing for each level of detail, in a frame that scrolls. `--scale` is pixels per SVG unit.

const MAP_ZOOM_FACTOR = 1.25;
const MAX_MAP_SCALE = 3;
const MAX_INITIAL_MAP_SCALE = 1.15;

function initProcessMap(figure) {
  const frame = getElement("map-frame");
  const drawings = [...frame.children];
  const slider = getElement("map-paths");
  const getImage = () => frame.querySelector("div:not([hidden]) > svg");
  const getScale = () => Number(getComputedStyle(frame).getPropertyValue("--scale"));
  const computeWidthScale = () => frame.clientWidth / getImage().viewBox.baseVal.width;
  const computeFitScale = () => Math.min(computeWidthScale(), (0.8 * innerHeight) / getImage().viewBox.baseVal.height);

  /** Keeps the centre of the frame in place. */
  function setScale(scale) {
    const x = (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth;
    const y = (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight;
    frame.style.setProperty("--scale", Math.min(Math.max(scale, computeFitScale()), MAX_MAP_SCALE));
    frame.scrollTo(x * frame.scrollWidth - frame.clientWidth / 2, y * frame.scrollHeight - frame.clientHeight / 2);
  }

  /** Shows the start of the process, at a scale of at least 1 so that the text is legible. */
  function showDrawing(selectedIndex) {
    for (const [index, drawing] of drawings.entries()) drawing.hidden = index !== selectedIndex;
    if (slider) getElement("map-path-count").value = drawings[selectedIndex].dataset.caption;
    frame.style.setProperty("--scale", Math.min(Math.max(computeWidthScale(), 1), MAX_INITIAL_MAP_SCALE));
    const start = getImage().querySelector(".start").getBoundingClientRect();
    const offset = start.x + start.width / 2 - frame.getBoundingClientRect().x;
    frame.scrollBy(offset - frame.clientWidth / 2, -frame.scrollTop);
  }

  const actions = {
    in: () => setScale(getScale() * MAP_ZOOM_FACTOR),
    out: () => setScale(getScale() / MAP_ZOOM_FACTOR),
    fit: () => setScale(0),
    svg: () => downloadFile("process-map.svg", serializeSvg(getImage())),
    png: async () => downloadFile("process-map.png", await rasterizeSvg(getImage())),
  };
  for (const button of figure.querySelectorAll("[data-map]")) {
    button.addEventListener("click", actions[button.dataset.map]);
  }
  slider?.addEventListener("input", () => showDrawing(slider.valueAsNumber));
  showDrawing(drawings.findIndex((drawing) => !drawing.hidden));
}
