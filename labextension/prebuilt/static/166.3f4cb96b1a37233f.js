"use strict";(self.rspackChunktileworkbench_lab=self.rspackChunktileworkbench_lab||[]).push([[166],{851(t,r,e){var n=e(126),o=e.n(n),a=e(719),i=(e.n(a))()(o());i.push([t.id,`.tw-error,
.tw-bad {
  --tw-tone: var(--jp-error-color1);
}
.tw-warning {
  --tw-tone: var(--jp-warn-color1);
}
.tw-info,
.tw-neutral {
  --tw-tone: var(--jp-brand-color1);
}
.tw-good {
  --tw-tone: var(--jp-success-color1);
}
.tw-type {
  --tw-tone: var(--jp-border-color1);
}

/* The editor */
.tw-underline {
  text-decoration: underline wavy var(--tw-tone);
  text-decoration-skip-ink: none;
  text-underline-offset: 3px;
}
.tw-underline.tw-info {
  text-decoration: underline dotted 1px color-mix(in srgb, var(--tw-tone) 55%, transparent);
}
.tw-underline.tw-info .tw-underline.tw-info {
  text-decoration: none;
}
.cm-line.tw-lit-line {
  background: color-mix(in srgb, var(--jp-brand-color1) 20%, transparent);
}
.cm-gutters:has(> .tw-heat-gutter:only-child):not(:has(.tw-heat)) {
  display: none !important;
}
.tw-heat {
  width: 46px;
  padding-right: 4px;
  background: linear-gradient(to left, #ff821488 calc(100% * var(--tw-heat)), transparent 0);
  color: var(--jp-content-font-color1);
  text-align: right;
  cursor: help;
}
.tw-hover {
  max-width: min(640px, 90vw);
  max-height: 40vh;
  overflow: auto;
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  box-shadow: var(--jp-elevation-z4);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
}
.tw-hover-row {
  padding: 4px 10px;
  border-left: 3px solid var(--tw-tone);
  white-space: pre-wrap;
}
.tw-hover-row.tw-type {
  font-family: var(--jp-code-font-family);
}

/* Outputs */
.jp-RenderedHTMLCommon:has(> .tw-verdict) {
  padding-right: 0;
}
.tw-output {
  margin: 4px 0 8px;
}
.tw-waiting {
  display: none !important;
}

/* The side panel */
.tw-runs {
  min-width: var(--jp-sidebar-min-width);
  overflow-y: auto !important;
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
  overflow-wrap: anywhere;
}
.tw-runs-title {
  margin: 0;
  padding: 8px 12px;
  border-bottom: var(--jp-border-width) solid var(--jp-border-color2);
  font-size: var(--jp-ui-font-size0);
  letter-spacing: 1px;
  text-transform: uppercase;
}
.tw-runs-hint {
  margin: 12px;
}
.tw-run {
  display: grid;
  grid-template-columns: minmax(0, 1fr);
  gap: 4px;
  margin: 10px;
  padding: 6px 10px;
  border-left: 3px solid var(--tw-tone);
  background: color-mix(in srgb, var(--tw-tone) 7%, transparent);
}
.tw-run header,
.tw-timing {
  display: flex;
  flex-wrap: wrap;
  justify-content: space-between;
  column-gap: 8px;
}
.tw-run-outcome {
  color: var(--tw-tone);
}
.tw-runs-hint,
.tw-run-time,
.tw-run-device,
.tw-run summary {
  color: var(--jp-ui-font-color2);
}
.tw-run summary {
  cursor: pointer;
}
.tw-run pre {
  overflow-x: auto;
  font: var(--jp-ui-font-size0) var(--jp-code-font-family);
}
.tw-timing {
  position: relative;
  padding-bottom: 6px;
  font-variant-numeric: tabular-nums;
}
.tw-timing-bar {
  position: absolute;
  bottom: 0;
  min-width: 2px;
  height: 4px;
  background: var(--jp-brand-color1);
}

/* Bytecode files */
.tw-bytecode iframe {
  width: 100%;
  height: 100%;
  border: 0;
}
.tw-bytecode-failure {
  margin: 16px;
  color: var(--jp-error-color1);
}
`,""]),e.d(r,{},{A:i})},719(t){t.exports=function(t){var r=[];return r.toString=function(){return this.map(function(r){var e="",n=void 0!==r[5];return r[4]&&(e+="@supports (".concat(r[4],") {")),r[2]&&(e+="@media ".concat(r[2]," {")),n&&(e+="@layer".concat(r[5].length>0?" ".concat(r[5]):""," {")),e+=t(r),n&&(e+="}"),r[2]&&(e+="}"),r[4]&&(e+="}"),e}).join("")},r.i=function(t,e,n,o,a){"string"==typeof t&&(t=[[null,t,void 0]]);var i={};if(n)for(var c=0;c<this.length;c++){var p=this[c][0];null!=p&&(i[p]=!0)}for(var s=0;s<t.length;s++){var l=[].concat(t[s]);n&&i[l[0]]||(void 0!==a&&(void 0===l[5]||(l[1]="@layer".concat(l[5].length>0?" ".concat(l[5]):""," {").concat(l[1],"}")),l[5]=a),e&&(l[2]&&(l[1]="@media ".concat(l[2]," {").concat(l[1],"}")),l[2]=e),o&&(l[4]?(l[1]="@supports (".concat(l[4],") {").concat(l[1],"}"),l[4]=o):l[4]="".concat(o)),r.push(l))}},r}},126(t){t.exports=function(t){return t[1]}},741(t,r,e){e.r(r);var n=e(559),o=e.n(n),a=e(204),i=e.n(a),c=e(672),p=e.n(c),s=e(215),l=e.n(s),u=e(691),d=e.n(u),f=e(696),v=e.n(f),w=e(851),m={};m.styleTagTransform=v(),m.setAttributes=l(),m.insert=p().bind(null,"head"),m.domAPI=i(),m.insertStyleElement=d(),o()(w.A,m);let h=w.A&&w.A.locals?w.A.locals:void 0;e.d(r,{},{default:h})},559(t){var r=[];function e(t){for(var e=-1,n=0;n<r.length;n++)if(r[n].identifier===t){e=n;break}return e}function n(t,n){for(var o={},a=[],i=0;i<t.length;i++){var c=t[i],p=n.base?c[0]+n.base:c[0],s=o[p]||0,l="".concat(p," ").concat(s);o[p]=s+1;var u=e(l),d={css:c[1],media:c[2],sourceMap:c[3],supports:c[4],layer:c[5]};if(-1!==u)r[u].references++,r[u].updater(d);else{var f=function(t,r){var e=r.domAPI(r);return e.update(t),function(r){r?(r.css!==t.css||r.media!==t.media||r.sourceMap!==t.sourceMap||r.supports!==t.supports||r.layer!==t.layer)&&e.update(t=r):e.remove()}}(d,n);n.byIndex=i,r.splice(i,0,{identifier:l,updater:f,references:1})}a.push(l)}return a}t.exports=function(t,o){var a=n(t=t||[],o=o||{});return function(t){t=t||[];for(var i=0;i<a.length;i++){var c=e(a[i]);r[c].references--}for(var p=n(t,o),s=0;s<a.length;s++){var l=e(a[s]);0===r[l].references&&(r[l].updater(),r.splice(l,1))}a=p}}},672(t){var r={};t.exports=function(t,e){var n=function(t){if(void 0===r[t]){var e=document.querySelector(t);if(window.HTMLIFrameElement&&e instanceof window.HTMLIFrameElement)try{e=e.contentDocument.head}catch(t){e=null}r[t]=e}return r[t]}(t);if(!n)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");n.appendChild(e)}},691(t){t.exports=function(t){var r=document.createElement("style");return t.setAttributes(r,t.attributes),t.insert(r,t.options),r}},215(t,r,e){t.exports=function(t){var r=e.nc;r&&t.setAttribute("nonce",r)}},204(t){t.exports=function(t){if("u"<typeof document)return{update:function(){},remove:function(){}};var r=t.insertStyleElement(t);return{update:function(e){var n,o,a;n="",e.supports&&(n+="@supports (".concat(e.supports,") {")),e.media&&(n+="@media ".concat(e.media," {")),(o=void 0!==e.layer)&&(n+="@layer".concat(e.layer.length>0?" ".concat(e.layer):""," {")),n+=e.css,o&&(n+="}"),e.media&&(n+="}"),e.supports&&(n+="}"),(a=e.sourceMap)&&"u">typeof btoa&&(n+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(a))))," */")),t.styleTagTransform(n,r,t.options)},remove:function(){var t;null===(t=r).parentNode||t.parentNode.removeChild(t)}}}},696(t){t.exports=function(t,r){if(r.styleSheet)r.styleSheet.cssText=t;else{for(;r.firstChild;)r.removeChild(r.firstChild);r.appendChild(document.createTextNode(t))}}}}]);