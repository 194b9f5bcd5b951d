"use strict";(self.rspackChunktileworkbench_lab=self.rspackChunktileworkbench_lab||[]).push([[166],{851(t,e,r){var n=r(126),o=r.n(n),a=r(719),i=(r.n(a))()(o());i.push([t.id,`.tw-error,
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
`,""]),r.d(e,{},{A:i})},719(t){t.exports=function(t){var e=[];return e.toString=function(){return this.map(function(e){var r="",n=void 0!==e[5];return e[4]&&(r+="@supports (".concat(e[4],") {")),e[2]&&(r+="@media ".concat(e[2]," {")),n&&(r+="@layer".concat(e[5].length>0?" ".concat(e[5]):""," {")),r+=t(e),n&&(r+="}"),e[2]&&(r+="}"),e[4]&&(r+="}"),r}).join("")},e.i=function(t,r,n,o,a){"string"==typeof t&&(t=[[null,t,void 0]]);var i={};if(n)for(var c=0;c<this.length;c++){var p=this[c][0];null!=p&&(i[p]=!0)}for(var s=0;s<t.length;s++){var u=[].concat(t[s]);n&&i[u[0]]||(void 0!==a&&(void 0===u[5]||(u[1]="@layer".concat(u[5].length>0?" ".concat(u[5]):""," {").concat(u[1],"}")),u[5]=a),r&&(u[2]&&(u[1]="@media ".concat(u[2]," {").concat(u[1],"}")),u[2]=r),o&&(u[4]?(u[1]="@supports (".concat(u[4],") {").concat(u[1],"}"),u[4]=o):u[4]="".concat(o)),e.push(u))}},e}},126(t){t.exports=function(t){return t[1]}},741(t,e,r){r.r(e);var n=r(559),o=r.n(n),a=r(204),i=r.n(a),c=r(672),p=r.n(c),s=r(215),u=r.n(s),l=r(691),d=r.n(l),f=r(696),v=r.n(f),w=r(851),m={};m.styleTagTransform=v(),m.setAttributes=u(),m.insert=p().bind(null,"head"),m.domAPI=i(),m.insertStyleElement=d(),o()(w.A,m);let h=w.A&&w.A.locals?w.A.locals:void 0;r.d(e,{},{default:h})},559(t){var e=[];function r(t){for(var r=-1,n=0;n<e.length;n++)if(e[n].identifier===t){r=n;break}return r}function n(t,n){for(var o={},a=[],i=0;i<t.length;i++){var c=t[i],p=n.base?c[0]+n.base:c[0],s=o[p]||0,u="".concat(p," ").concat(s);o[p]=s+1;var l=r(u),d={css:c[1],media:c[2],sourceMap:c[3],supports:c[4],layer:c[5]};if(-1!==l)e[l].references++,e[l].updater(d);else{var f=function(t,e){var r=e.domAPI(e);return r.update(t),function(e){e?(e.css!==t.css||e.media!==t.media||e.sourceMap!==t.sourceMap||e.supports!==t.supports||e.layer!==t.layer)&&r.update(t=e):r.remove()}}(d,n);n.byIndex=i,e.splice(i,0,{identifier:u,updater:f,references:1})}a.push(u)}return a}t.exports=function(t,o){var a=n(t=t||[],o=o||{});return function(t){t=t||[];for(var i=0;i<a.length;i++){var c=r(a[i]);e[c].references--}for(var p=n(t,o),s=0;s<a.length;s++){var u=r(a[s]);0===e[u].references&&(e[u].updater(),e.splice(u,1))}a=p}}},672(t){var e={};t.exports=function(t,r){var n=function(t){if(void 0===e[t]){var r=document.querySelector(t);if(window.HTMLIFrameElement&&r instanceof window.HTMLIFrameElement)try{r=r.contentDocument.head}catch(t){r=null}e[t]=r}return e[t]}(t);if(!n)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");n.appendChild(r)}},691(t){t.exports=function(t){var e=document.createElement("style");return t.setAttributes(e,t.attributes),t.insert(e,t.options),e}},215(t,e,r){t.exports=function(t){var e=r.nc;e&&t.setAttribute("nonce",e)}},204(t){t.exports=function(t){if("u"<typeof document)return{update:function(){},remove:function(){}};var e=t.insertStyleElement(t);return{update:function(r){var n,o,a;n="",r.supports&&(n+="@supports (".concat(r.supports,") {")),r.media&&(n+="@media ".concat(r.media," {")),(o=void 0!==r.layer)&&(n+="@layer".concat(r.layer.length>0?" ".concat(r.layer):""," {")),n+=r.css,o&&(n+="}"),r.media&&(n+="}"),r.supports&&(n+="}"),(a=r.sourceMap)&&"u">typeof btoa&&(n+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(a))))," */")),t.styleTagTransform(n,e,t.options)},remove:function(){var t;null===(t=e).parentNode||t.parentNode.removeChild(t)}}}},696(t){t.exports=function(t,e){if(e.styleSheet)e.styleSheet.cssText=t;else{for(;e.firstChild;)e.removeChild(e.firstChild);e.appendChild(document.createTextNode(t))}}}}]);