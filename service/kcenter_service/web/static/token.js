// Asks for the token, and keeps it for the life of the tab.

import { byId } from "./dom.js";

const KEY = `kcenter token ${location.pathname}`;
let asking = null;

export const token = () => sessionStorage.getItem(KEY);

export const isAsking = () => asking !== null;

async function ask() {
  const dialog = byId("sign-in");
  const input = byId("token");
  byId("wrong-token").hidden = !token();
  dialog.returnValue = "";
  while (!dialog.returnValue) {
    dialog.showModal();
    await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  }
  sessionStorage.setItem(KEY, input.value.trim());
  input.value = "";
}

/** Requests that were refused together share one question. */
export async function replaceToken(refused) {
  if (refused === token()) await (asking ??= ask().finally(() => (asking = null)));
}
