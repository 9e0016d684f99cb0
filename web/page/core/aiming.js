// Knows when the pointer is about to click a row. Rows that moved then would put another under it.

/** A pointer that has moved over a row this lately is aiming at it. */
const AIMING_MS = 1500;

let aimedAt = -Infinity;

export const isAiming = () => performance.now() - aimedAt < AIMING_MS;

export function stopAiming() {
  aimedAt = -Infinity;
}

export function watchPointer() {
  addEventListener("pointermove", ({ target, pointerType }) => {
    const isOverRow = pointerType === "mouse" && target instanceof Element && target.closest("main :is(li, tbody)");
    if (isOverRow) aimedAt = performance.now();
    else stopAiming();
  });
}
