// Older versions of Node ignore the proxy variables in fetch. This gives it a
// dispatcher that tunnels through the sandbox's proxy, on first use.
'use strict';
// Node 22 does use them, and would say at every start that this is experimental.
const emit = process.emit;
process.emit = function (event, detail) {
  return event === 'warning' && detail.code === 'UNDICI-EHPA' ? false : emit.apply(this, arguments);
};
const original = globalThis.fetch;
if (original && process.env.https_proxy && !process.allowedNodeEnvironmentFlags.has('--use-env-proxy')) {
  const slot = Symbol.for('undici.globalDispatcher.1');
  const proxy = new URL(process.env.https_proxy);
  const connect = ({ hostname, port, protocol, servername }, done) => {
    const secure = protocol === 'https:';
    const host = hostname.replace(/^\[|\]$/g, '');
    port ||= secure ? 443 : 80;
    const settle = (socket, event) => socket.once('error', done).once(event, () => done(null, socket.off('error', done)));
    const finish = (socket) => {
      if (!secure) return done(null, socket);
      const name = servername || (require('net').isIP(host) ? undefined : host);
      settle(require('tls').connect({ socket, host, servername: name }), 'secureConnect');
    };
    if (/^(localhost|127\.[\d.]+|::1)$/.test(host)) {
      const socket = require('net').connect({ host, port }).once('error', done);
      return socket.once('connect', () => finish(socket.off('error', done)));
    }
    const path = `${host.includes(':') ? `[${host}]` : host}:${port}`;
    require('http').request({ host: proxy.hostname, port: proxy.port, method: 'CONNECT', path })
      .once('connect', (response, socket) => {
        if (response.statusCode === 200) return finish(socket);
        socket.destroy();
        done(new Error(`the sandbox's proxy answered ${response.statusCode} for ${path}`));
      })
      .once('error', done)
      .end();
  };
  let dispatcher;
  globalThis.fetch = function fetch(resource, options) {
    if (!dispatcher) {
      new Headers(); // loads the built-in client, which fills the slot
      const Agent = globalThis[slot].constructor;
      dispatcher = Agent.name === 'Agent' ? new Agent({ connect }) : globalThis[slot];
    }
    return original(resource, { dispatcher, ...options });
  };
}
