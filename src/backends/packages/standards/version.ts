// FORWARD: use `missingPackages` of '../requirements.js'.
import { valid } from '@renovatebot/pep440';

export const parseVersion = (text: string) => valid(text) ?? undefined;
