// Exports: the current view as an image with its title and legend, and the edge list.

const IMAGE_MARGIN = 24;
const MAX_IMAGE_PIXELS = 6000;

function createStandaloneSvg(data, explorer) {
  const bounds = explorer.scene.getBBox();
  const scene = explorer.scene.cloneNode(true);
  for (const invisible of scene.querySelectorAll(".hit-area, .overlapped text")) invisible.remove();
  const width = Math.ceil(Math.max(bounds.width, 9 * data.title.length, 420) + 2 * IMAGE_MARGIN);
  scene.setAttribute("transform", `translate(${(width - bounds.width) / 2 - bounds.x} ${60 - bounds.y})`);

  let [x, y] = [IMAGE_MARGIN, Math.ceil(bounds.height) + 95];
  const legend = explorer.legendEntries.map(({ label, style }) => {
    const entryWidth = 55 + 6.8 * label.length;
    if (x + entryWidth > width) [x, y] = [IMAGE_MARGIN, y + 22];
    x += entryWidth;
    return [
      drawLegendKey(style, x - entryWidth, y),
      svg("text", { x: x - entryWidth + 36, y: y + 4, fill: TEXT_COLOUR, "font-size": 12 }, label),
    ];
  });
  const height = y + IMAGE_MARGIN;
  return svg(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": FONT },
    svg("rect", { width, height, fill: "#fff" }),
    svg("text", { x: IMAGE_MARGIN, y: 32, fill: TEXT_COLOUR, "font-size": 16, "font-weight": 600 }, data.title),
    scene,
    legend,
  );
}

const serializeSvg = (element) => new XMLSerializer().serializeToString(element);

async function rasterizeSvg(element) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(serializeSvg(element))}`;
  await image.decode();
  const scale = Math.min(2, MAX_IMAGE_PIXELS / Math.max(image.width, image.height));
  const canvas = html("canvas", { width: Math.round(scale * image.width), height: Math.round(scale * image.height) });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

function initDownloads(data, explorer) {
  const actions = {
    svg: () => downloadFile("graph.svg", serializeSvg(createStandaloneSvg(data, explorer))),
    png: async () => downloadFile("graph.png", await rasterizeSvg(createStandaloneSvg(data, explorer))),
    csv: () => downloadFile("edges.csv", data.csv),
    print: () => print(),
  };
  for (const button of document.querySelectorAll("[data-download]")) {
    button.addEventListener("click", () => {
      getElement("downloads").open = false;
      actions[button.dataset.download]();
    });
  }
}
