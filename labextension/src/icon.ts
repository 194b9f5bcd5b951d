import { LabIcon } from '@jupyterlab/ui-components';

export const tileIcon = new LabIcon({
  name: 'tileworkbench:tiles',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <g class="jp-icon3" fill="#616161">
      <path d="M3 3h8v8H3zM13 13h8v8h-8z"/><path opacity=".45" d="M13 3h8v8h-8zM3 13h8v8H3z"/>
    </g>
  </svg>`
});
