// Light or dark: the system's setting, until the user chooses the other.

const THEME_KEY = "turnwatch-theme";
const root = document.documentElement;

export function restoreTheme() {
  root.dataset.theme = localStorage.getItem(THEME_KEY) ?? "system";
}

export function toggleTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ([systemTheme, "system"].includes(root.dataset.theme)) {
    localStorage.setItem(THEME_KEY, systemTheme === "dark" ? "light" : "dark");
  } else {
    localStorage.removeItem(THEME_KEY);
  }
  restoreTheme();
}
