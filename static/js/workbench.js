"use strict";

// Ace stands in for the textarea, which still holds the text for the form, the draft and the checks.
(() => {
  const text = document.getElementById("editor").elements.manifests;
  const host = Object.assign(document.createElement("div"), { id: "ace" });
  text.after(host);
  ace.config.set("useStrictCSP", true);
  const view = ace.edit(host, {
    value: text.value,
    useWorker: false, // before the mode, which would start one
    mode: "ace/mode/yaml",
    tabSize: 2,
    showPrintMargin: false,
    showFoldWidgets: false,
    newLineMode: "unix",
  });
  // Tab leaves the editor, as it does any field. Ctrl+] and Ctrl+[ indent.
  view.commands.removeCommands(["indent", "outdent", "showSettingsMenu", "openCommandPalette", "gotoline"]);
  const input = view.textInput.getElement();
  input.id = text.id;
  input.setAttribute("aria-label", "Manifests");
  text.removeAttribute("id");
  text.hidden = true;
  view.on("change", () => {
    text.value = view.getValue();
    text.dispatchEvent(new Event("input", { bubbles: true }));
  });
  text.addEventListener("replaced", () => view.setValue(text.value, -1));
  // What is sent is what the editor shows, whatever a browser has put back into the textarea.
  text.form.addEventListener("formdata", (event) => event.formData.set(text.name, view.getValue()));

  const problems = document.getElementById("problems");
  problems.addEventListener("htmx:afterSwap", () => {
    const notes = [...problems.querySelectorAll("[data-line]")];
    const note = (each) => ({ row: each.dataset.line - 1, type: "error", text: each.lastElementChild.textContent });
    view.session.setAnnotations(notes.map(note));
  });
  problems.addEventListener("click", (event) => {
    if (!event.target.matches("button")) return;
    view.gotoLine(Number(event.target.parentElement.dataset.line));
    view.focus();
  });

  // Text that an example or the builder replaces is kept, and outlives a reload.
  const restore = document.getElementById("restore");
  const key = `replaced:${location.pathname}`;
  const replaced = JSON.parse(sessionStorage.getItem(key) ?? "[]");
  let given = null;
  function show(value) {
    sessionStorage.setItem(key, JSON.stringify(replaced));
    restore.hidden = !replaced.length;
    view.setValue(value, -1);
    view.focus();
    host.scrollIntoView({ block: "nearest" });
  }
  const typed = () => (text.value.trim() && text.value !== given ? [text.value] : []);
  restore.hidden = !replaced.length;
  // The builder's YAML lags behind its fields, so it is asked for again.
  async function built(builder) {
    const asked = `${builder.getAttribute("hx-get")}?${new URLSearchParams(new FormData(builder))}`;
    const response = await fetch(asked, { redirect: "error" }).catch(() => null);
    document.getElementById("offline").hidden = Boolean(response?.ok);
    const page = new DOMParser().parseFromString((await response?.text()) ?? "", "text/html");
    return page.querySelector("[data-use]")?.dataset.use;
  }
  document.addEventListener("click", async (event) => {
    if (!event.target.dataset?.use) return;
    const builder = event.target.closest(".builder");
    const value = builder ? await built(builder) : event.target.dataset.use;
    if (!value) return;
    replaced.push(...typed());
    show((given = value));
  });
  restore.firstElementChild.addEventListener("click", () => {
    replaced.unshift(...typed());
    show(replaced.pop());
  });
})();
