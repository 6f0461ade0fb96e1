/** Preloaded into server-everything, which would listen on every interface. Prints its port. */
import { Server } from 'node:net';

const { listen } = Server.prototype;
Server.prototype.listen = function () {
  this.once('listening', () => console.log(`port ${Object(this.address()).port}.`));
  return Reflect.apply(listen, this, [Number(process.env.PORT), '127.0.0.1']);
};
