"use strict";(self.rspackChunktileworkbench_lab=self.rspackChunktileworkbench_lab||[]).push([[266],{646(t,r,e){var o=e(601),n=e.n(o),a=e(314),i=(e.n(a))()(n());i.push([t.id,`.tw-error,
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
  text-decoration: underline dotted color-mix(in srgb, var(--tw-tone) 70%, transparent);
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
`,""]),e.d(r,{},{A:i})},314(t){t.exports=function(t){var r=[];return r.toString=function(){return this.map(function(r){var e="",o=void 0!==r[5];return r[4]&&(e+="@supports (".concat(r[4],") {")),r[2]&&(e+="@media ".concat(r[2]," {")),o&&(e+="@layer".concat(r[5].length>0?" ".concat(r[5]):""," {")),e+=t(r),o&&(e+="}"),r[2]&&(e+="}"),r[4]&&(e+="}"),e}).join("")},r.i=function(t,e,o,n,a){"string"==typeof t&&(t=[[null,t,void 0]]);var i={};if(o)for(var c=0;c<this.length;c++){var s=this[c][0];null!=s&&(i[s]=!0)}for(var p=0;p<t.length;p++){var u=[].concat(t[p]);o&&i[u[0]]||(void 0!==a&&(void 0===u[5]||(u[1]="@layer".concat(u[5].length>0?" ".concat(u[5]):""," {").concat(u[1],"}")),u[5]=a),e&&(u[2]&&(u[1]="@media ".concat(u[2]," {").concat(u[1],"}")),u[2]=e),n&&(u[4]?(u[1]="@supports (".concat(u[4],") {").concat(u[1],"}"),u[4]=n):u[4]="".concat(n)),r.push(u))}},r}},601(t){t.exports=function(t){return t[1]}},665(t,r,e){e.r(r);var o=e(72),n=e.n(o),a=e(825),i=e.n(a),c=e(659),s=e.n(c),p=e(56),u=e.n(p),l=e(540),d=e.n(l),f=e(113),v=e.n(f),w=e(646),m={};m.styleTagTransform=v(),m.setAttributes=u(),m.insert=s().bind(null,"head"),m.domAPI=i(),m.insertStyleElement=d(),n()(w.A,m);let h=w.A&&w.A.locals?w.A.locals:void 0;e.d(r,{},{default:h})},72(t){var r=[];function e(t){for(var e=-1,o=0;o<r.length;o++)if(r[o].identifier===t){e=o;break}return e}function o(t,o){for(var n={},a=[],i=0;i<t.length;i++){var c=t[i],s=o.base?c[0]+o.base:c[0],p=n[s]||0,u="".concat(s," ").concat(p);n[s]=p+1;var l=e(u),d={css:c[1],media:c[2],sourceMap:c[3],supports:c[4],layer:c[5]};if(-1!==l)r[l].references++,r[l].updater(d);else{var f=function(t,r){var e=r.domAPI(r);return e.update(t),function(r){r?(r.css!==t.css||r.media!==t.media||r.sourceMap!==t.sourceMap||r.supports!==t.supports||r.layer!==t.layer)&&e.update(t=r):e.remove()}}(d,o);o.byIndex=i,r.splice(i,0,{identifier:u,updater:f,references:1})}a.push(u)}return a}t.exports=function(t,n){var a=o(t=t||[],n=n||{});return function(t){t=t||[];for(var i=0;i<a.length;i++){var c=e(a[i]);r[c].references--}for(var s=o(t,n),p=0;p<a.length;p++){var u=e(a[p]);0===r[u].references&&(r[u].updater(),r.splice(u,1))}a=s}}},659(t){var r={};t.exports=function(t,e){var o=function(t){if(void 0===r[t]){var e=document.querySelector(t);if(window.HTMLIFrameElement&&e instanceof window.HTMLIFrameElement)try{e=e.contentDocument.head}catch(t){e=null}r[t]=e}return r[t]}(t);if(!o)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");o.appendChild(e)}},540(t){t.exports=function(t){var r=document.createElement("style");return t.setAttributes(r,t.attributes),t.insert(r,t.options),r}},56(t,r,e){t.exports=function(t){var r=e.nc;r&&t.setAttribute("nonce",r)}},825(t){t.exports=function(t){if("u"<typeof document)return{update:function(){},remove:function(){}};var r=t.insertStyleElement(t);return{update:function(e){var o,n,a;o="",e.supports&&(o+="@supports (".concat(e.supports,") {")),e.media&&(o+="@media ".concat(e.media," {")),(n=void 0!==e.layer)&&(o+="@layer".concat(e.layer.length>0?" ".concat(e.layer):""," {")),o+=e.css,n&&(o+="}"),e.media&&(o+="}"),e.supports&&(o+="}"),(a=e.sourceMap)&&"u">typeof btoa&&(o+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(a))))," */")),t.styleTagTransform(o,r,t.options)},remove:function(){var t;null===(t=r).parentNode||t.parentNode.removeChild(t)}}}},113(t){t.exports=function(t,r){if(r.styleSheet)r.styleSheet.cssText=t;else{for(;r.firstChild;)r.removeChild(r.firstChild);r.appendChild(document.createTextNode(t))}}}}]);