"use strict";

// The editor keeps what is typed until it sees it saved.
for (const key of Object.keys(sessionStorage).filter((each) => each.startsWith("policy-draft:"))) {
  const { text } = JSON.parse(sessionStorage.getItem(key));
  if (text === document.getElementById("saved").textContent) sessionStorage.removeItem(key);
}
