"use strict";

// The YAML is the policy. The server says what each field of the form shows, and writes a field into the text.
(() => {
  const editor = document.getElementById("editor");
  const form = document.getElementById("fields");
  const text = editor.elements.manifests;
  const view = ace.edit("ace");
  const controls = [...form.querySelectorAll("[data-path]")];
  const edited = new Set(); // fields that are yet to be written into the text
  let shownText = null;
  let running = null;
  let timer = null;
  view.textInput.getElement().setAttribute("aria-label", "Policy YAML");
  form.hidden = false;

  async function ask(control) {
    const body = new URLSearchParams({ manifests: text.value, path: control?.dataset.path ?? "", line: control?.value ?? "" });
    const headers = { "X-CSRFToken": editor.elements.csrfmiddlewaretoken.value };
    const response = await fetch(form.dataset.url, { method: "POST", body, headers, redirect: "error" });
    if (!response.ok) throw new Error(response.statusText);
    return response.json();
  }

  function complain(control, message) {
    control.setAttribute("aria-invalid", Boolean(message));
    document.getElementById(control.getAttribute("aria-describedby")).textContent = message;
  }

  function show({ blocked, values, others }, source) {
    const note = document.getElementById("fields-note");
    note.textContent = blocked ? `${blocked} The form waits until that changes.` : others.length ? `Only in the YAML, and kept: ${others.join(", ")}.` : "";
    note.hidden = !note.textContent;
    for (const control of controls) {
      const value = values[control.dataset.path];
      control.disabled = Boolean(blocked) || value === null;
      // What the user is typing into a field, or has yet to mend there, stays.
      const invalid = control.getAttribute("aria-invalid") === "true";
      if (blocked || control === source || edited.has(control) || (source && invalid)) continue;
      if (value !== "" && !control.value) control.closest("details").open = true;
      control.value = value ?? "";
      control.closest(".field").querySelector(".help").hidden = value !== null;
      complain(control, "");
    }
  }

  // Only the characters that differ are replaced, so the cursor, the scroll and undo are kept.
  function write(value) {
    const [old, at] = [text.value, (index) => view.session.doc.indexToPosition(index)];
    let [start, tail] = [0, 0];
    while (start < old.length && old[start] === value[start]) start++;
    while (tail < Math.min(old.length, value.length) - start && old.at(-1 - tail) === value.at(-1 - tail)) tail++;
    view.session.replace({ start: at(start), end: at(old.length - tail) }, value.slice(start, value.length - tail));
  }

  async function catchUp() {
    while (edited.size || shownText !== text.value) {
      const [control] = edited;
      const [sent, line] = [text.value, control?.value];
      const answer = await ask(control);
      if (text.value !== sent) continue; // typed in meanwhile: ask again about the new text
      if (control) {
        if (control.value === line) edited.delete(control);
        complain(control, answer.error);
        if (answer.text !== sent) write(answer.text);
      }
      shownText = text.value;
      show(answer, control);
    }
  }

  function sync() {
    clearTimeout(timer);
    running ??= catchUp()
      .then(() => true, () => false)
      .then((answered) => {
        running = null;
        document.getElementById("offline").hidden = answered;
        return answered;
      });
    return running;
  }

  function soon() {
    clearTimeout(timer);
    timer = setTimeout(sync, 200);
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", (event) => {
    edited.add(event.target);
    soon();
  });
  text.addEventListener("input", soon);
  sync();

  // What is saved is the text, so it must first hold all that the form says.
  editor.addEventListener("submit", async (event) => {
    const invalid = form.querySelector("[aria-invalid=true]:enabled");
    if (!invalid && !edited.size) return;
    event.preventDefault();
    if (!edited.size) {
      invalid.closest("details").open = true;
      invalid.focus();
    } else if (await sync()) {
      editor.requestSubmit(event.submitter);
    }
  });

  // Unsaved text outlives a reload and having to sign in again, with the revision that it started from.
  const key = `policy-draft:${new URL(editor.action).pathname}`;
  const unsaved = JSON.parse(sessionStorage.getItem(key));
  const offer = document.getElementById("unsaved");
  const others = ["base", "team", "note"].map((name) => editor.elements[name]);
  function bringBack() {
    for (const control of others) control.value = unsaved[control.name] ?? control.value;
    write(unsaved.text);
    offer.hidden = true;
  }
  function keep() {
    const values = Object.fromEntries(others.map((each) => [each.name, each.value]));
    sessionStorage.setItem(key, JSON.stringify({ ...values, text: text.value }));
  }
  offer.hidden = !unsaved || unsaved.text === text.value;
  offer.querySelector("button").addEventListener("click", bringBack);
  editor.addEventListener("input", keep);
  if (unsaved && performance.getEntriesByType("navigation")[0]?.type === "back_forward") bringBack();

  // Once a pod has been tried, its trace follows the typing.
  const trial = document.getElementById("trial");
  let retrial = null;
  document.addEventListener("input", (event) => {
    clearTimeout(retrial);
    if (event.target.form === editor && trial.querySelector("[data-tried]")) {
      retrial = setTimeout(() => htmx.trigger("#try", "again"), 600);
    }
  });
})();
