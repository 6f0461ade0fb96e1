/** `next build` needs no setting. These two make a folder that can be deployed alone. */
const standalone = { output: 'standalone', serverExternalPackages: ['codewright'] };

export default process.env.STANDALONE ? standalone : {};
