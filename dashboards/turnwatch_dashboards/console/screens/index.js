// The screens, in the order of the navigation. A screen's module exports by default:
//   name       its path in the URL
//   title, icon, shortcut (the key after G); without an icon, only links lead to it
//   isAllowed  optional: whether this user can open it
//   Component  rendered with the URL's `params`

import agents from "./agents.js";
import alert from "./alert.js";
import audit from "./audit.js";
import dialog from "./dialog.js";
import history from "./history.js";
import insights from "./insights/index.js";
import live from "./live/index.js";
import review from "./review.js";
import settings from "./settings/index.js";
import watchLists from "./watch-lists.js";

export const SCREENS = [
  ...[live, history, insights, review, watchLists, agents, audit, settings],
  ...[dialog, alert],
];

export const listNavigationScreens = () =>
  SCREENS.filter(({ icon, isAllowed }) => icon && (isAllowed?.() ?? true));
