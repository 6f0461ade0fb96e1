import type Docker from 'dockerode';
import { CodewrightError } from '../../core/errors.js';
import type { ComposeService, ContainerOption } from '../container-option.js';
import { type Engine, inTime, statusOf } from './engine.js';

const COMPOSE = 'com.docker.compose';

/** Describes the container that the option names. Throws unless it is running. */
export async function findContainer(
  engine: Engine,
  option: ContainerOption,
): Promise<Docker.ContainerInspectInfo> {
  const name = await nameOf(engine, option);
  const found = await inTime(engine.docker.getContainer(name).inspect()).catch((error: unknown) => {
    if (statusOf(error) !== 404) throw error;
    throw unavailable(
      `There is no container ${name} on the engine at ${engine.address}. \`docker ps\` lists those that run. If it is on another engine, set DOCKER_HOST.`,
    );
  });

  const { Status: status } = found.State;
  if (status === 'running') return found;
  const command = `docker ${status === 'paused' ? 'unpause' : 'start'} ${name}`;
  throw unavailable(`The container ${name} is ${status}, not running. Run \`${command}\`.`);
}

async function nameOf(engine: Engine, option: ContainerOption): Promise<string> {
  if (typeof option === 'string') return option;
  return 'getId' in option ? option.getId() : firstReplica(engine, option);
}

async function firstReplica({ docker }: Engine, { project, service }: ComposeService) {
  const label = [`${COMPOSE}.project=${project}`, `${COMPOSE}.oneoff=False`];
  const running = await inTime(docker.listContainers({ filters: { label, status: ['running'] } }));
  const serviceOf = ({ Labels }: Docker.ContainerInfo) => Labels[`${COMPOSE}.service`];
  const numberOf = ({ Labels }: Docker.ContainerInfo) =>
    Number(Labels[`${COMPOSE}.container-number`]);

  const [first] = running
    .filter((container) => serviceOf(container) === service)
    .sort((a, b) => numberOf(a) - numberOf(b));
  if (first) return first.Id;

  const others = [...new Set(running.map(serviceOf))].sort().join(', ');
  const advice = others
    ? `It runs: ${others}. Name one of those, or run \`docker compose up -d ${service}\`.`
    : 'Run `docker compose up -d`, and check the name with `docker compose ls`.';
  throw unavailable(`The Compose project ${project} has no running service ${service}. ${advice}`);
}

function unavailable(message: string): CodewrightError {
  return new CodewrightError('backend-unavailable', message);
}
