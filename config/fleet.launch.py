"""Starts a fleet in Gazebo Harmonic, with its bridge, its frames and RViz.

    ros2 launch config/fleet.launch.py [fleet:=FILE] [gui:=false] [rviz:=false]

It needs the files that `dc-engine fleet generate` writes beside the fleet file.
"""

from pathlib import Path

import yaml


def read_yaml(path):
    # BaseLoader leaves every value as text, so that an id such as `on` stays an id.
    return yaml.load(path.read_text(encoding="utf-8-sig"), Loader=yaml.BaseLoader) or {}


def robot_nodes(robot, description):
    name = robot["id"]
    spawn = robot.get("spawn") or {}
    pose = [word for axis in ("x", "y", "yaw") for word in (f"--{axis}", spawn.get(axis, "0"))]
    return [
        {
            "package": "robot_state_publisher",
            "executable": "robot_state_publisher",
            "namespace": name,
            "parameters": [{"robot_description": description, "frame_prefix": f"{name}/"}],
        },
        # Odometry starts from zero, so its frame is where the robot was spawned.
        {
            "package": "tf2_ros",
            "executable": "static_transform_publisher",
            "namespace": name,
            "arguments": [*pose, "--frame-id", "map", "--child-frame-id", f"{name}/odom"],
        },
    ]


def bridge_node(robots):
    arguments = ["/clock@rosgraph_msgs/msg/Clock[gz.msgs.Clock"]
    remappings = []
    for robot in robots:
        name = robot["id"]
        arguments += [
            f"/{name}/odom@nav_msgs/msg/Odometry[gz.msgs.Odometry",
            f"/{name}/cmd_vel@geometry_msgs/msg/Twist]gz.msgs.Twist",
            f"/{name}/joint_states@sensor_msgs/msg/JointState[gz.msgs.Model",
            f"/{name}/tf@tf2_msgs/msg/TFMessage[gz.msgs.Pose_V",
        ]
        remappings.append((f"/{name}/tf", "/tf"))
        if "odom_topic" in robot:
            remappings.append((f"/{name}/odom", robot["odom_topic"]))
    return {
        "package": "ros_gz_bridge",
        "executable": "parameter_bridge",
        "arguments": arguments,
        "remappings": remappings,
    }


def plan(fleet, gui=True, rviz=True):
    """The simulator's command line, and the keywords of each node."""
    robots = read_yaml(fleet)["robots"]
    generated = fleet.with_suffix(".urdfs")
    descriptions = read_yaml(generated) if generated.exists() else {}
    if list(descriptions) != [robot["id"] for robot in robots]:
        raise RuntimeError(f"the robots have changed; run: npx dc-engine fleet generate {fleet}")
    nodes = [bridge_node(robots)]
    for robot in robots:
        nodes += robot_nodes(robot, descriptions[robot["id"]])
    if rviz:
        layout = str(fleet.with_suffix(".rviz"))
        nodes.append({"package": "rviz2", "executable": "rviz2", "arguments": ["-d", layout]})
    for node in nodes:
        node["parameters"] = [*node.get("parameters", []), {"use_sim_time": True}]
    simulator = ["gz", "sim", "-r", *([] if gui else ["-s"]), str(fleet.with_suffix(".sdf"))]
    return simulator, nodes


def generate_launch_description():
    # Imported here, so that `plan` can be tested where there is no ROS.
    from launch import LaunchDescription
    from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
    from launch_ros.actions import Node

    def actions(context):
        given = context.launch_configurations
        shown = {key: given[key].lower() in ("true", "1") for key in ("gui", "rviz")}
        simulator, nodes = plan(Path(given["fleet"]).expanduser().resolve(), **shown)
        return [
            ExecuteProcess(cmd=simulator, output="screen", on_exit=Shutdown()),
            *(Node(output="screen", **node) for node in nodes),
        ]

    beside = str(Path(__file__).with_name("fleet.yaml"))
    return LaunchDescription(
        [
            DeclareLaunchArgument("fleet", default_value=beside, description="The fleet file."),
            DeclareLaunchArgument("gui", default_value="true", description="Show Gazebo."),
            DeclareLaunchArgument("rviz", default_value="true", description="Start RViz."),
            OpaqueFunction(function=actions),
        ]
    )
