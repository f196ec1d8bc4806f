// A floating button that opens the chat: as a panel beside the page, or over all of a phone's.
import { icon, make } from "./dom.js";
import { Stored } from "./storage.js";

// The same as in bubble.css.
const PHONE = "(max-width: 480px), (max-height: 480px)";

export function floatingPanel(chat, { title = "Chat", labels, url, conversation }, signal) {
  const phone = matchMedia(PHONE), wasOpen = new Stored("sessionStorage", url, conversation, "open");
  const launcher = make("button", { className: "launcher", ariaLabel: labels.open, ariaHasPopup: "dialog" }, [
    icon("M21 11.5a8.5 8.5 0 0 1-12.4 7.55L3.5 20.5l1.45-5.1A8.5 8.5 0 1 1 21 11.5Z"),
  ]);
  const closer = make("button", { ariaLabel: labels.close }, [icon("m6 6 12 12M18 6 6 18")]);
  const header = make("div", { className: "header" }, [make("h2", { dir: "auto" }, [title]), closer]);
  const panel = make("dialog", { ariaLabel: title }, [header, chat.node]);

  function mark(unread) {
    launcher.classList.toggle("unread", unread);
    launcher.ariaLabel = unread ? labels.unread : labels.open;
  }

  function open() {
    if (panel.open) return;
    // Modal on a phone, so that neither focus nor a screen reader wanders onto the page beneath.
    if (phone.matches) panel.showModal();
    else {
      panel.show();
      chat.composer.focus(); // On a phone, the keyboard would cover the greeting.
    }
    wasOpen.value = true;
    mark(false);
  }

  function close() {
    panel.close();
  }

  // A phone's keyboard covers the page without making it shorter.
  function fitAboveKeyboard() {
    panel.style.setProperty("--visible-height", `${visualViewport.height * visualViewport.scale}px`);
    panel.style.setProperty("--visible-top", `${visualViewport.scale > 1 ? 0 : visualViewport.offsetTop}px`);
  }

  launcher.onclick = open;
  closer.onclick = close;
  panel.onclose = () => {
    wasOpen.value = null;
    launcher.focus();
  };
  panel.onkeydown = (event) => event.key === "Escape" && !event.defaultPrevented && !event.isComposing && close();
  chat.onNews = () => mark(!panel.open);
  for (const type of ["resize", "scroll"]) visualViewport.addEventListener(type, fitAboveKeyboard, { signal });
  // It follows the visitor from page to page, without taking the focus.
  panel.open = Boolean(wasOpen.value) && !phone.matches;
  return { nodes: [panel, launcher], open, close };
}
