# yaml-language-server: $schema=../../codewright.schema.json
#
# In this folder, run `npx codewright chat --model openai/gpt-6-luna`, and say in turn:
#   Teach the robot to wave.
#   Wave three times.
#   What colour is the ball?
agents:
  coordinator:
    instructions: >
      You direct a robot arm's team, and do none of the work yourself. Hand off at once:
      a new skill or gesture to the toolsmith, a movement to the controller, and a question about
      the scene to the analyst.
    handoffs: [toolsmith, controller, analyst]

  controller:
    description: Moves the arm, and performs the gestures that it has been taught.
    instructions: Prefer a saved gesture to moving the joints yourself.
    tools: [./robot.ts]
    registry: true
    createTools: false

  analyst:
    description: Looks through the camera, and says what is there.
    instructions: Save each photo's png in a file, so that the user can see it too.
    tools: [./camera.ts]
    # With a model that takes pictures, set ROBOT_VISION=true to show it the frames.
    images: ${ROBOT_VISION:-false}

toolsmith:
  description: Teaches the arm a new gesture, and tests it on a mock robot first.
  tools: [./robot.ts]
