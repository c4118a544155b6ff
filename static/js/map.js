"use strict";

// The fleet map is one stop for the Tab key, however many nodes it has. The arrow keys move within it.
const cells = () => [...document.querySelectorAll(".fleet a")];
const makeOneStop = () => cells().forEach((cell, index) => (cell.tabIndex = index ? -1 : 0));

function inNextRow(all, start, step) {
  const from = all[start].getBoundingClientRect();
  let best = all[start], row = null, distance = Infinity;
  for (let index = start + step; all[index]; index += step) {
    const box = all[index].getBoundingClientRect();
    if ((box.top - from.top) * step <= 0) continue;
    row ??= box.top;
    if (box.top !== row) break;
    if (Math.abs(box.left - from.left) < distance) [best, distance] = [all[index], Math.abs(box.left - from.left)];
  }
  return best;
}

document.addEventListener("keydown", (event) => {
  if (!event.target.matches(".fleet a") || event.altKey || event.ctrlKey || event.metaKey) return;
  const all = cells();
  const at = all.indexOf(event.target);
  const next = {
    ArrowLeft: () => all[at - 1],
    ArrowRight: () => all[at + 1],
    ArrowUp: () => inNextRow(all, at, -1),
    ArrowDown: () => inNextRow(all, at, 1),
    Home: () => all[0],
    End: () => all.at(-1),
  }[event.key]?.();
  if (!next) return;
  event.preventDefault();
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
});

// A small cell has its name only in a tooltip, which the keyboard cannot raise.
for (const name of ["focusin", "mouseover"]) {
  document.addEventListener(name, (event) => {
    if (event.target.matches?.(".fleet a.cell")) document.getElementById("pointed").textContent = event.target.title;
  });
}

// The map and the chart each have a form, and share the address.
document.addEventListener("change", (event) => {
  const form = event.target.closest("[data-keep-in-address]");
  if (!form) return;
  const address = new URL(location.href);
  for (const [name, value] of new FormData(form)) address.searchParams.set(name, value);
  history.replaceState(null, "", address);
});

document.addEventListener("htmx:afterSettle", (event) => event.target.id === "map" && makeOneStop());
makeOneStop();
