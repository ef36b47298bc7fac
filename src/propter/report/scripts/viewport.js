// Panning and zooming by pointer, pinch, wheel and keyboard. The state is the SVG's viewBox, so it applies in print.

const MAX_FIT_SCALE = 1.5;
const DRAG_THRESHOLD_PIXELS = 4;

class Viewport {
  #pointers = new Map();
  #dragDistance = 0;

  /** `onScale` receives the pixels per SVG unit. */
  constructor(canvas, onScale) {
    Object.assign(this, { canvas, onScale });
    canvas.addEventListener("pointerdown", (event) => this.#handlePointerDown(event));
    canvas.addEventListener("pointermove", (event) => this.#handlePointerMove(event));
    for (const type of ["pointerup", "pointercancel", "pointerleave"]) {
      canvas.addEventListener(type, (event) => this.#pointers.delete(event.pointerId));
    }
    // The click that ends a drag must not select anything.
    canvas.addEventListener(
      "click",
      (event) => this.#dragDistance > DRAG_THRESHOLD_PIXELS && event.stopPropagation(),
      true,
    );
    canvas.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    canvas.addEventListener("keydown", (event) => this.#handleKeyDown(event));
    new ResizeObserver(() => this.bounds && canvas.isConnected && this.fit()).observe(canvas);
  }

  fit(bounds = this.bounds) {
    const { width, height } = this.canvas.getBoundingClientRect();
    this.bounds = bounds;
    if (!width || !height) return;
    this.fitScale = Math.min(width / (bounds.width + 40), height / (bounds.height + 40), MAX_FIT_SCALE);
    this.#setView([bounds.x + bounds.width / 2, bounds.y + bounds.height / 2], this.fitScale);
  }

  /** `anchor` is the fixed point, in pixels from the centre. */
  zoom(factor, anchor = [0, 0]) {
    const scale = Math.min(Math.max(this.scale * factor, this.fitScale / 2), 4);
    const centre = this.centre.map((value, axis) => value + anchor[axis] * (1 / this.scale - 1 / scale));
    this.#setView(centre, scale);
  }

  pan(pixels) {
    const centre = this.centre.map((value, axis) => value - pixels[axis] / this.scale);
    this.#setView(centre, this.scale);
  }

  #setView(centre, scale) {
    const rectangle = this.canvas.getBoundingClientRect();
    const [width, height] = [rectangle.width / scale, rectangle.height / scale];
    this.canvas.setAttribute("viewBox", `${centre[0] - width / 2} ${centre[1] - height / 2} ${width} ${height}`);
    this.canvas.classList.toggle("zoomed", scale > this.fitScale);
    if (scale !== this.scale || scale === this.fitScale) this.onScale(scale);
    Object.assign(this, { centre, scale });
  }

  #getOffsetFromCentre({ clientX, clientY }) {
    const { x, y, width, height } = this.canvas.getBoundingClientRect();
    return [clientX - x - width / 2, clientY - y - height / 2];
  }

  #handlePointerDown(event) {
    this.#pointers.set(event.pointerId, this.#getOffsetFromCentre(event));
    this.#dragDistance = 0;
  }

  #handlePointerMove(event) {
    const [previous, current] = [this.#pointers.get(event.pointerId), this.#getOffsetFromCentre(event)];
    if (!previous) return;
    this.#pointers.set(event.pointerId, current);
    this.#dragDistance += computeDistance(previous, current);
    const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other) this.zoom(computeDistance(current, other) / (computeDistance(previous, other) || 1), other);
    else this.pan([current[0] - previous[0], current[1] - previous[1]]);
  }

  /** The wheel scrolls the page unless the graph has focus. A trackpad pinch arrives as a wheel event with Ctrl. */
  #handleWheel(event) {
    if (!event.ctrlKey && !this.canvas.contains(document.activeElement)) return;
    event.preventDefault();
    this.zoom(Math.exp(-Math.max(-30, Math.min(event.deltaY, 30)) / 150), this.#getOffsetFromCentre(event));
  }

  #handleKeyDown(event) {
    const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
    const factor = { "+": 1.3, "=": 1.3, "-": 1 / 1.3 }[event.key];
    if (event.ctrlKey || event.metaKey || !(step || factor || event.key === "0")) return;
    event.preventDefault();
    if (step) this.pan(step);
    else if (factor) this.zoom(factor);
    else this.fit();
  }
}
