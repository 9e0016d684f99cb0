// Decides when the page is drawn. Nothing moves while a button or a finger is down, because a press
// that ends on another element is no click.

/** A tap's click comes a moment after the finger has lifted. */
const CLICK_DELAY_MS = 50;

let draw = () => {};
let isDue = false;
let isPressed = false;
let releasing = 0;

export function drawNow() {
  isDue = false;
  draw();
}

function drawIfDue() {
  if (isDue && !isPressed) drawNow();
}

/** Draws once for all the changes of the present task. */
export function redraw() {
  isDue = true;
  queueMicrotask(drawIfDue);
}

function release() {
  clearTimeout(releasing);
  releasing = setTimeout(() => {
    isPressed = false;
    drawIfDue();
  }, CLICK_DELAY_MS);
}

/** @param {() => void} drawPage */
export function startDrawing(drawPage) {
  draw = drawPage;
  addEventListener("pointerdown", () => {
    clearTimeout(releasing);
    isPressed = true;
  });
  for (const ending of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(ending, release);
  // Clocks and ages move by themselves.
  setInterval(() => document.hidden || redraw(), 1000);
  drawNow();
}
