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

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("htmx:afterRequest", (event) => {
  const { successful, failed, error } = event.detail;
  if (successful || failed || error) document.getElementById("offline").hidden = Boolean(successful);
});

document.addEventListener("htmx:afterSettle", (event) => {
  if (event.target.id === "changes") {
    event.target.lastElementChild.querySelector("input:not([type=hidden]), select, textarea").focus();
  }
});

// The manifests that are being typed outlive a reload, a job that ends meanwhile, and having to sign in again.
const editor = document.querySelector("form[data-draft]");
if (editor) {
  const text = editor.elements.manifests;
  const key = (url) => `draft:${new URL(url).pathname}`;
  const [here, target] = [key(location.href), key(editor.action)];
  if (!editor.querySelector(".errorlist")) text.value = sessionStorage.getItem(here) ?? text.value;
  text.addEventListener("input", () => sessionStorage.setItem(here, text.value));
  editor.addEventListener("submit", () => {
    sessionStorage.removeItem(here); // a run's page goes back to showing what that run asked
    sessionStorage.setItem(target, text.value);
  });
  for (const moved of ["keyup", "click"]) {
    text.addEventListener(moved, () => {
      const line = text.value.slice(0, text.selectionStart).split("\n").length;
      document.getElementById("line").textContent = `Line ${line}`;
    });
  }
  editor.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) editor.requestSubmit();
  });
}
document.querySelector("form.account")?.addEventListener("submit", () => sessionStorage.clear());
