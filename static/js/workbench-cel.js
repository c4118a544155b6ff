"use strict";

document.addEventListener("click", (event) => {
  const spelling = event.target.dataset?.insert;
  if (!spelling) return;
  const text = document.getElementById("expression");
  text.focus();
  text.setRangeText(spelling, text.selectionStart, text.selectionEnd, "end");
  text.dispatchEvent(new Event("input", { bubbles: true }));
});
