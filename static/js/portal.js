"use strict";

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  if (button?.matches("[data-remove]")) {
    button.closest("fieldset").remove();
    document.getElementById("operation").focus();
  } else if (button?.matches("[data-copy]")) {
    const code = button.parentElement.querySelector("code");
    getSelection().selectAllChildren(code); // all that can be done where the clipboard is off limits
    await navigator.clipboard?.writeText(code.textContent).then(() => (button.textContent = "Copied"), () => {});
    setTimeout(() => (button.textContent = "Copy"), 2000);
  }
});

// A report's HTML has no controls of its own.
for (const commands of document.querySelectorAll("pre.shell")) {
  const frame = Object.assign(document.createElement("div"), { className: "copyable" });
  const button = Object.assign(document.createElement("button"), { type: "button", className: "button", textContent: "Copy" });
  button.dataset.copy = "";
  commands.replaceWith(frame);
  frame.append(commands, button);
}

// In a narrow window each row of a wide table is shown as a block, so each cell needs its column's title.
htmx.onLoad(() => {
  for (const table of document.querySelectorAll("table:not(.compact, .stacked, :has(meter)):has(> thead th:nth-child(3))")) {
    const titles = [...table.tHead.rows[0].cells].map((cell) => cell.querySelector(".visually-hidden") ? "" : cell.textContent.trim());
    for (const cell of table.querySelectorAll(":scope > tbody > tr > td")) {
      const hasText = cell.textContent.trim();
      const needsTitle = hasText && cell.cellIndex && cell.colSpan === 1 && !cell.querySelector(":scope > details");
      cell.classList.toggle("blank", !hasText && !cell.firstElementChild);
      if (needsTitle) cell.dataset.label ??= titles[cell.cellIndex] ?? "";
    }
    table.classList.add("stacked");
  }
});

// A double click sends a form once.
const sending = new Set();
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented) return;
  const question = form.dataset.confirm;
  if (sending.has(form) || (question && !confirm(question))) {
    event.preventDefault();
  } else if (form.getAttribute("method") === "post") {
    sending.add(form);
    setTimeout(() => sending.delete(form), 30000); // the user may have stopped the page from loading
  }
});
addEventListener("pageshow", () => sending.clear());

document.addEventListener("htmx:afterRequest", (event) => {
  const { successful, failed, error } = event.detail;
  if (successful || failed || error) document.getElementById("offline").hidden = Boolean(successful);
});

document.addEventListener("htmx:afterSettle", (event) => {
  if (event.target.id === "changes") {
    event.target.lastElementChild.querySelector("input:not([type=hidden]), select, textarea").focus();
  }
});

document.querySelector("form.account")?.addEventListener("submit", () => sessionStorage.clear());
