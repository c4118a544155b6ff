"use strict";

// The whole what-if that is being written outlives Back, a reload, a job that ends meanwhile, and signing in again.
(() => {
  const editor = document.getElementById("editor");
  const changes = document.getElementById("changes");
  const key = (url) => `what-if:${new URL(url).pathname}`;
  const [here, target] = [key(location.href), key(editor.action)];
  const controls = () => [...editor.elements].filter((each) => each.name && each.name !== "csrfmiddlewaretoken");
  const valueOf = (control) => (control.type === "checkbox" ? control.checked : control.value);
  const values = () => Object.fromEntries(controls().map((each) => [each.name, valueOf(each)]));
  const save = (where) => sessionStorage.setItem(where, JSON.stringify({ rows: changes.innerHTML, values: values() }));

  function restore(draft) {
    changes.innerHTML = draft.rows;
    for (const error of changes.querySelectorAll(".errorlist")) error.remove();
    if (changes.children.length) changes.closest("details").open = true;
    for (const control of controls()) {
      const value = draft.values[control.name];
      if (value === undefined || value === valueOf(control)) continue;
      control[control.type === "checkbox" ? "checked" : "value"] = value;
      // Nothing that bears on the answer may come back out of sight.
      if (control.name !== "op") control.closest("details")?.setAttribute("open", "");
    }
    editor.elements.manifests.dispatchEvent(new Event("replaced"));
  }

  const draft = JSON.parse(sessionStorage.getItem(here));
  const offer = document.getElementById("unsent");
  if (draft && !("bound" in editor.dataset)) {
    // A run's page says what that run asked, so there the draft comes back only on request.
    if (offer) offer.hidden = false;
    else restore(draft);
  }
  offer?.querySelector("button").addEventListener("click", () => {
    offer.hidden = true;
    restore(draft);
  });

  const firstError = editor.querySelector(".errorlist");
  firstError?.closest("details")?.setAttribute("open", "");
  firstError?.scrollIntoView({ block: "center" });

  const edited = () => {
    save(here);
    if (offer) document.getElementById("asked").textContent = "Your changes to what was asked";
  };
  editor.addEventListener("input", edited);
  new MutationObserver(edited).observe(changes, { childList: true });
  editor.addEventListener("submit", () => {
    sessionStorage.removeItem(here);
    save(target);
  });
  editor.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) editor.requestSubmit();
  });
})();
