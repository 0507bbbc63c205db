/**
 * Written by scripts/bundle-definitions.ts. It holds the types and names of the fields of these
 * packages, each given with its repository on GitHub and the licence that it states:
 *
 * - nav2_msgs: ros-navigation/navigation2, Apache-2.0
 * - dwb_msgs: ros-navigation/navigation2, BSD-3-Clause
 * - nav_2d_msgs: ros-navigation/navigation2, BSD-3-Clause
 * - map_msgs: ros-planning/navigation_msgs, BSD
 * - bond: ros/bond_core, BSD
 * - control_msgs: ros-controls/control_msgs, BSD-3-Clause
 * - controller_manager_msgs: ros-controls/ros2_control, BSD
 * - ackermann_msgs: ros-drivers/ackermann_msgs, BSD
 * - velodyne_msgs: ros-drivers/velodyne, BSD
 * - gazebo_msgs: ros-simulation/gazebo_ros_pkgs, BSD
 * - nav_msgs: ros2/common_interfaces, Apache License 2.0
 * - geometry_msgs: ros2/common_interfaces, Apache License 2.0
 * - std_srvs: ros2/common_interfaces, Apache License 2.0
 * - rosbag2_interfaces: ros2/rosbag2, Apache License 2.0
 */

/** A row is a file, the releases that have this version of it, and its lines. */
export const BUNDLED_PACKAGES: string = `
ackermann_msgs/msg/AckermannDrive.msg|*|float32 steering_angle;float32 steering_angle_velocity;float32 speed;float32 acceleration;float32 jerk
ackermann_msgs/msg/AckermannDriveStamped.msg|*|std_msgs/Header header;AckermannDrive drive
bond/msg/Constants.msg|*|
bond/msg/Status.msg|*|std_msgs/Header header;string id;string instance_id;bool active;float32 heartbeat_timeout;float32 heartbeat_period
control_msgs/action/ExecuteMotionPrimitiveSequence.action|*|MotionPrimitiveSequence trajectory;---;int32 error_code;string error_string;---;uint8 current_primitive_index
control_msgs/action/FollowJointTrajectory.action|foxy|trajectory_msgs/JointTrajectory trajectory;JointTolerance[] path_tolerance;JointTolerance[] goal_tolerance;builtin_interfaces/Duration goal_time_tolerance;---;int32 error_code;string error_string;---;std_msgs/Header header;string[] joint_names;trajectory_msgs/JointTrajectoryPoint desired;trajectory_msgs/JointTrajectoryPoint actual;trajectory_msgs/JointTrajectoryPoint error
control_msgs/action/FollowJointTrajectory.action|galactic,humble,jazzy|trajectory_msgs/JointTrajectory trajectory;trajectory_msgs/MultiDOFJointTrajectory multi_dof_trajectory;JointTolerance[] path_tolerance;JointComponentTolerance[] component_path_tolerance;JointTolerance[] goal_tolerance;JointComponentTolerance[] component_goal_tolerance;builtin_interfaces/Duration goal_time_tolerance;---;int32 error_code;string error_string;---;std_msgs/Header header;string[] joint_names;trajectory_msgs/JointTrajectoryPoint desired;trajectory_msgs/JointTrajectoryPoint actual;trajectory_msgs/JointTrajectoryPoint error;string[] multi_dof_joint_names;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_desired;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_actual;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_error
control_msgs/action/FollowJointTrajectory.action|iron,kilted|trajectory_msgs/JointTrajectory trajectory;trajectory_msgs/MultiDOFJointTrajectory multi_dof_trajectory;JointTolerance[] path_tolerance;JointComponentTolerance[] component_path_tolerance;JointTolerance[] goal_tolerance;JointComponentTolerance[] component_goal_tolerance;builtin_interfaces/Duration goal_time_tolerance;---;int32 error_code;string error_string;---;std_msgs/Header header;string[] joint_names;trajectory_msgs/JointTrajectoryPoint desired;trajectory_msgs/JointTrajectoryPoint actual;trajectory_msgs/JointTrajectoryPoint error;int32 index;string[] multi_dof_joint_names;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_desired;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_actual;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_error;int32 multi_dof_index
control_msgs/action/FollowJointWrenchTrajectory.action|*|control_msgs/JointWrenchTrajectory trajectory;control_msgs/JointTolerance[] path_tolerance;control_msgs/JointTolerance[] goal_tolerance;builtin_interfaces/Duration goal_time_tolerance;---;int32 error_code;string error_string;---;std_msgs/Header header;string[] joint_names;control_msgs/JointWrenchTrajectoryPoint desired;control_msgs/JointWrenchTrajectoryPoint actual;control_msgs/JointWrenchTrajectoryPoint error;int32 index
control_msgs/action/GripperCommand.action|*|GripperCommand command;---;float64 position;float64 effort;bool stalled;bool reached_goal;---;float64 position;float64 effort;bool stalled;bool reached_goal
control_msgs/action/JointTrajectory.action|*|trajectory_msgs/JointTrajectory trajectory;---;;---;
control_msgs/action/ParallelGripperCommand.action|*|sensor_msgs/JointState command;---;sensor_msgs/JointState state;bool stalled;bool reached_goal;---;sensor_msgs/JointState state
control_msgs/action/PointHead.action|*|geometry_msgs/PointStamped target;geometry_msgs/Vector3 pointing_axis;string pointing_frame;builtin_interfaces/Duration min_duration;float64 max_velocity;---;;---;float64 pointing_angle_error
control_msgs/action/SingleJointPosition.action|*|float64 position;builtin_interfaces/Duration min_duration;float64 max_velocity;---;;---;std_msgs/Header header;float64 position;float64 velocity;float64 error
control_msgs/msg/AdmittanceControllerState.msg|*|std_msgs/Float64MultiArray mass;std_msgs/Float64MultiArray damping;std_msgs/Float64MultiArray stiffness;geometry_msgs/Quaternion rot_base_control;geometry_msgs/TransformStamped ref_trans_base_ft;std_msgs/Int8MultiArray selected_axes;std_msgs/String ft_sensor_frame;geometry_msgs/TransformStamped admittance_position;geometry_msgs/TwistStamped admittance_acceleration;geometry_msgs/TwistStamped admittance_velocity;geometry_msgs/WrenchStamped wrench_base;sensor_msgs/JointState joint_state
control_msgs/msg/BatteryStateArray.msg|*|sensor_msgs/BatteryState[] battery_states
control_msgs/msg/CANopenState.msg|*|uint8 node_id;uint8 nmt_state;uint8 dsp_402_state;uint32 last_emcy_code
control_msgs/msg/DynamicInterfaceGroupValues.msg|*|std_msgs/Header header;string[] interface_groups;InterfaceValue[] interface_values
control_msgs/msg/DynamicInterfaceValues.msg|*|std_msgs/Header header;InterfaceValue states;InterfaceValue commands
control_msgs/msg/DynamicJointState.msg|*|std_msgs/Header header;string[] joint_names;InterfaceValue[] interface_values
control_msgs/msg/EtherCATState.msg|*|uint16 slave_position;string vendor_id;string product_code;uint8 al_state;bool has_error;uint16 al_status_code
control_msgs/msg/Float64Values.msg|*|std_msgs/Header header;float64[] values
control_msgs/msg/GenericHardwareState.msg|*|uint8 health_status;uint8[] error_domain;uint8 operational_mode;uint8 power_state;uint8 connectivity_status;string manufacturer;string model;string firmware_version;diagnostic_msgs/KeyValue[] state_details
control_msgs/msg/GripperCommand.msg|*|float64 position;float64 max_effort
control_msgs/msg/HardwareDeviceDiagnostics.msg|*|std_msgs/Header header;string device_id;diagnostic_msgs/KeyValue[] entries
control_msgs/msg/HardwareDeviceStatus.msg|*|std_msgs/Header header;string device_id;GenericHardwareState[] hardware_status;CANopenState[] canopen_states;EtherCATState[] ethercat_states;VDA5050State[] vda5050_states
control_msgs/msg/HardwareDiagnostics.msg|*|std_msgs/Header header;string hardware_id;HardwareDeviceDiagnostics[] hardware_device_diagnostics
control_msgs/msg/HardwareStatus.msg|*|std_msgs/Header header;string hardware_id;HardwareDeviceStatus[] hardware_device_states
control_msgs/msg/InterfaceValue.msg|*|string[] interface_names;float64[] values
control_msgs/msg/JointComponentTolerance.msg|*|string joint_name;uint16 component;float64 position;float64 velocity;float64 acceleration
control_msgs/msg/JointControllerState.msg|*|std_msgs/Header header;float64 set_point;float64 process_value;float64 process_value_dot;float64 error;float64 time_step;float64 command;float64 p;float64 i;float64 d;float64 i_clamp;bool antiwindup
control_msgs/msg/JointJog.msg|*|std_msgs/Header header;string[] joint_names;float64[] displacements;float64[] velocities;float64 duration
control_msgs/msg/JointTolerance.msg|*|string name;float64 position;float64 velocity;float64 acceleration
control_msgs/msg/JointTrajectoryControllerState.msg|foxy,galactic|std_msgs/Header header;string[] joint_names;trajectory_msgs/JointTrajectoryPoint desired;trajectory_msgs/JointTrajectoryPoint actual;trajectory_msgs/JointTrajectoryPoint error
control_msgs/msg/JointTrajectoryControllerState.msg|humble|std_msgs/Header header;string[] joint_names;trajectory_msgs/JointTrajectoryPoint reference;trajectory_msgs/JointTrajectoryPoint feedback;trajectory_msgs/JointTrajectoryPoint error;trajectory_msgs/JointTrajectoryPoint output;trajectory_msgs/JointTrajectoryPoint desired;trajectory_msgs/JointTrajectoryPoint actual;string[] multi_dof_joint_names;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_reference;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_feedback;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_error;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_output;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_desired;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_actual
control_msgs/msg/JointTrajectoryControllerState.msg|iron,jazzy,kilted|std_msgs/Header header;string[] joint_names;trajectory_msgs/JointTrajectoryPoint reference;trajectory_msgs/JointTrajectoryPoint feedback;trajectory_msgs/JointTrajectoryPoint error;trajectory_msgs/JointTrajectoryPoint output;string[] multi_dof_joint_names;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_reference;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_feedback;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_error;trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_output;float64 speed_scaling_factor
control_msgs/msg/JointWrenchTrajectory.msg|*|std_msgs/Header header;string[] joint_names;control_msgs/JointWrenchTrajectoryPoint[] points
control_msgs/msg/JointWrenchTrajectoryPoint.msg|*|trajectory_msgs/JointTrajectoryPoint point;control_msgs/WrenchFramed wrench
control_msgs/msg/Keys.msg|*|std_msgs/Header header;string[] keys
control_msgs/msg/MecanumDriveControllerState.msg|*|std_msgs/Header header;float64 front_left_wheel_velocity;float64 back_left_wheel_velocity;float64 back_right_wheel_velocity;float64 front_right_wheel_velocity;geometry_msgs/Twist reference_velocity
control_msgs/msg/MotionArgument.msg|*|string name;float64 value
control_msgs/msg/MotionPrimitive.msg|*|int8 type;float64 blend_radius;MotionArgument[] additional_arguments;geometry_msgs/PoseStamped[] poses;float64[] joint_positions
control_msgs/msg/MotionPrimitiveSequence.msg|*|MotionPrimitive[] motions
control_msgs/msg/MultiDOFCommand.msg|*|string[] dof_names;float64[] values;float64[] values_dot
control_msgs/msg/MultiDOFStateStamped.msg|*|std_msgs/Header header;SingleDOFState[] dof_states
control_msgs/msg/PidState.msg|foxy,galactic,humble,jazzy|std_msgs/Header header;builtin_interfaces/Duration timestep;float64 error;float64 error_dot;float64 p_error;float64 i_error;float64 d_error;float64 p_term;float64 i_term;float64 d_term;float64 i_max;float64 i_min;float64 output
control_msgs/msg/PidState.msg|iron,kilted|std_msgs/Header header;builtin_interfaces/Duration timestep;float64 error;float64 error_dot;float64 i_term;float64 p_gain;float64 i_gain;float64 d_gain;float64 output
control_msgs/msg/SingleDOFState.msg|*|string name;float64 reference;float64 feedback;float64 feedback_dot;float64 error;float64 error_dot;float64 time_step;float64 output
control_msgs/msg/SingleDOFStateStamped.msg|*|std_msgs/Header header;SingleDOFState dof_state
control_msgs/msg/SpeedScalingFactor.msg|*|float64 factor
control_msgs/msg/SteeringControllerCommand.msg|*|std_msgs/Header header;float64 steering_angle;float64 linear_velocity
control_msgs/msg/SteeringControllerStatus.msg|humble,jazzy|std_msgs/Header header;float64[] traction_wheels_position;float64[] traction_wheels_velocity;float64[] steer_positions;float64[] linear_velocity_command;float64[] steering_angle_command
control_msgs/msg/SteeringControllerStatus.msg|iron,kilted|std_msgs/Header header;float64[] traction_wheels_position;float64[] traction_wheels_velocity;float64[] steer_positions;float64[] traction_command;float64[] steering_angle_command
control_msgs/msg/VDA5050SafetyState.msg|*|string e_stop;bool field_violation
control_msgs/msg/VDA5050State.msg|*|string order_id;string action_status;uint32 last_node_id;bool driving;float64 battery_charge;string operating_mode;string error_type;string error_description
control_msgs/msg/WrenchFramed.msg|*|string frame_id;geometry_msgs/Wrench wrench
control_msgs/srv/QueryCalibrationState.srv|*|;---;bool is_calibrated
control_msgs/srv/QueryTrajectoryState.srv|*|builtin_interfaces/Time time;---;bool success;string message;string[] name;float64[] position;float64[] velocity;float64[] acceleration
control_msgs/srv/SetOdometry.srv|*|float64 x;float64 y;float64 z;float64 roll;float64 pitch;float64 yaw;---;bool success;string message
controller_manager_msgs/msg/ChainConnection.msg|*|string name;string[] reference_interfaces
controller_manager_msgs/msg/ControllerManagerActivity.msg|*|std_msgs/Header header;NamedLifecycleState[] controllers;NamedLifecycleState[] hardware_components
controller_manager_msgs/msg/ControllerState.msg|foxy|string name;string state;string type;string[] claimed_interfaces
controller_manager_msgs/msg/ControllerState.msg|galactic|string name;string state;string type;string[] claimed_interfaces;string[] required_command_interfaces;string[] required_state_interfaces
controller_manager_msgs/msg/ControllerState.msg|humble,iron|string name;string state;string type;string[] claimed_interfaces;string[] required_command_interfaces;string[] required_state_interfaces;bool is_chainable;bool is_chained;string[] reference_interfaces;ChainConnection[] chain_connections
controller_manager_msgs/msg/ControllerState.msg|jazzy,kilted|string name;string state;string type;bool is_async;uint16 update_rate;string[] claimed_interfaces;string[] required_command_interfaces;string[] required_state_interfaces;bool is_chainable;bool is_chained;string[] exported_state_interfaces;string[] reference_interfaces;ChainConnection[] chain_connections
controller_manager_msgs/msg/HardwareComponentState.msg|humble|string name;string type;string class_type;lifecycle_msgs/State state;HardwareInterface[] command_interfaces;HardwareInterface[] state_interfaces
controller_manager_msgs/msg/HardwareComponentState.msg|iron|string name;string type;string class_type;string plugin_name;lifecycle_msgs/State state;HardwareInterface[] command_interfaces;HardwareInterface[] state_interfaces
controller_manager_msgs/msg/HardwareComponentState.msg|jazzy|string name;string type;bool is_async;uint16 rw_rate;string class_type;string plugin_name;lifecycle_msgs/State state;HardwareInterface[] command_interfaces;HardwareInterface[] state_interfaces
controller_manager_msgs/msg/HardwareComponentState.msg|kilted|string name;string type;bool is_async;uint16 rw_rate;string plugin_name;lifecycle_msgs/State state;HardwareInterface[] command_interfaces;HardwareInterface[] state_interfaces
controller_manager_msgs/msg/HardwareInterface.msg|foxy,galactic|string name;bool is_claimed
controller_manager_msgs/msg/HardwareInterface.msg|humble,iron|string name;bool is_available;bool is_claimed
controller_manager_msgs/msg/HardwareInterface.msg|jazzy,kilted|string name;string data_type;bool is_available;bool is_claimed
controller_manager_msgs/msg/NamedLifecycleState.msg|*|string name;lifecycle_msgs/State state
controller_manager_msgs/srv/CleanupController.srv|*|string name;---;bool ok
controller_manager_msgs/srv/ConfigureController.srv|*|string name;---;bool ok
controller_manager_msgs/srv/ConfigureStartController.srv|*|string name;---;bool ok
controller_manager_msgs/srv/ListControllerTypes.srv|*|;---;string[] types;string[] base_classes
controller_manager_msgs/srv/ListControllers.srv|foxy|;---;ControllerState[] controller
controller_manager_msgs/srv/ListControllers.srv|galactic,humble,iron,jazzy,kilted|;---;controller_manager_msgs/ControllerState[] controller
controller_manager_msgs/srv/ListHardwareComponents.srv|*|;---;HardwareComponentState[] component
controller_manager_msgs/srv/ListHardwareInterfaces.srv|*|;---;HardwareInterface[] command_interfaces;HardwareInterface[] state_interfaces
controller_manager_msgs/srv/LoadConfigureController.srv|*|string name;---;bool ok
controller_manager_msgs/srv/LoadController.srv|*|string name;---;bool ok
controller_manager_msgs/srv/LoadStartController.srv|*|string name;---;bool ok
controller_manager_msgs/srv/ReloadControllerLibraries.srv|*|bool force_kill;---;bool ok
controller_manager_msgs/srv/SetHardwareComponentState.srv|*|string name;lifecycle_msgs/State target_state;---;bool ok;lifecycle_msgs/State state
controller_manager_msgs/srv/SwitchController.srv|foxy,galactic|string[] start_controllers;string[] stop_controllers;int32 strictness;bool start_asap;builtin_interfaces/Duration timeout;---;bool ok
controller_manager_msgs/srv/SwitchController.srv|humble|string[] activate_controllers;string[] deactivate_controllers;string[] start_controllers;string[] stop_controllers;int32 strictness;bool start_asap;bool activate_asap;builtin_interfaces/Duration timeout;---;bool ok
controller_manager_msgs/srv/SwitchController.srv|iron|string[] activate_controllers;string[] deactivate_controllers;int32 strictness;bool activate_asap;builtin_interfaces/Duration timeout;---;bool ok
controller_manager_msgs/srv/SwitchController.srv|jazzy,kilted|string[] activate_controllers;string[] deactivate_controllers;int32 strictness;bool activate_asap;builtin_interfaces/Duration timeout;---;bool ok;string message
controller_manager_msgs/srv/UnloadController.srv|*|string name;---;bool ok
dwb_msgs/msg/CriticScore.msg|*|string name;float32 raw_score;float32 scale
dwb_msgs/msg/LocalPlanEvaluation.msg|*|std_msgs/Header header;TrajectoryScore[] twists;uint16 best_index;uint16 worst_index
dwb_msgs/msg/Trajectory2D.msg|*|nav_2d_msgs/Twist2D velocity;builtin_interfaces/Duration[] time_offsets;geometry_msgs/Pose2D[] poses
dwb_msgs/msg/TrajectoryScore.msg|*|Trajectory2D traj;CriticScore[] scores;float32 total
dwb_msgs/srv/DebugLocalPlan.srv|*|nav_2d_msgs/Pose2DStamped pose;nav_2d_msgs/Twist2D velocity;nav_2d_msgs/Path2D global_plan;---;LocalPlanEvaluation results
dwb_msgs/srv/GenerateTrajectory.srv|*|geometry_msgs/Pose2D start_pose;nav_2d_msgs/Twist2D start_vel;nav_2d_msgs/Twist2D cmd_vel;---;Trajectory2D traj
dwb_msgs/srv/GenerateTwists.srv|*|nav_2d_msgs/Twist2D current_vel;---;nav_2d_msgs/Twist2D[] twists
dwb_msgs/srv/GetCriticScore.srv|*|nav_2d_msgs/Pose2DStamped pose;nav_2d_msgs/Twist2D velocity;nav_2d_msgs/Path2D global_plan;Trajectory2D traj;string critic_name;---;CriticScore score
dwb_msgs/srv/ScoreTrajectory.srv|*|nav_2d_msgs/Pose2DStamped pose;nav_2d_msgs/Twist2D velocity;nav_2d_msgs/Path2D global_plan;Trajectory2D traj;---;TrajectoryScore score
gazebo_msgs/msg/ContactState.msg|*|string info;string collision1_name;string collision2_name;geometry_msgs/Wrench[] wrenches;geometry_msgs/Wrench total_wrench;geometry_msgs/Vector3[] contact_positions;geometry_msgs/Vector3[] contact_normals;float64[] depths
gazebo_msgs/msg/ContactsState.msg|*|std_msgs/Header header;gazebo_msgs/ContactState[] states
gazebo_msgs/msg/EntityState.msg|*|string name;geometry_msgs/Pose pose;geometry_msgs/Twist twist;string reference_frame
gazebo_msgs/msg/LinkState.msg|*|string link_name;geometry_msgs/Pose pose;geometry_msgs/Twist twist;string reference_frame
gazebo_msgs/msg/LinkStates.msg|*|string[] name;geometry_msgs/Pose[] pose;geometry_msgs/Twist[] twist
gazebo_msgs/msg/ModelState.msg|*|string model_name;geometry_msgs/Pose pose;geometry_msgs/Twist twist;string reference_frame
gazebo_msgs/msg/ModelStates.msg|*|string[] name;geometry_msgs/Pose[] pose;geometry_msgs/Twist[] twist
gazebo_msgs/msg/ODEJointProperties.msg|*|float64[] damping;float64[] hi_stop;float64[] lo_stop;float64[] erp;float64[] cfm;float64[] stop_erp;float64[] stop_cfm;float64[] fudge_factor;float64[] fmax;float64[] vel
gazebo_msgs/msg/ODEPhysics.msg|*|bool auto_disable_bodies;uint32 sor_pgs_precon_iters;uint32 sor_pgs_iters;float64 sor_pgs_w;float64 sor_pgs_rms_error_tol;float64 contact_surface_layer;float64 contact_max_correcting_vel;float64 cfm;float64 erp;uint32 max_contacts
gazebo_msgs/msg/PerformanceMetrics.msg|*|std_msgs/Header header;float64 real_time_factor;gazebo_msgs/SensorPerformanceMetric[] sensors
gazebo_msgs/msg/SensorPerformanceMetric.msg|*|string name;float64 sim_update_rate;float64 real_update_rate;float64 fps
gazebo_msgs/msg/WheelSlip.msg|*|string[] name;float64[] lateral_slip;float64[] longitudinal_slip
gazebo_msgs/msg/WorldState.msg|*|std_msgs/Header header;string[] name;geometry_msgs/Pose[] pose;geometry_msgs/Twist[] twist;geometry_msgs/Wrench[] wrench
gazebo_msgs/srv/ApplyBodyWrench.srv|*|string body_name;string reference_frame;geometry_msgs/Point reference_point;geometry_msgs/Wrench wrench;builtin_interfaces/Time start_time;builtin_interfaces/Duration duration;---;bool success;string status_message
gazebo_msgs/srv/ApplyJointEffort.srv|*|string joint_name;float64 effort;builtin_interfaces/Time start_time;builtin_interfaces/Duration duration;---;bool success;string status_message
gazebo_msgs/srv/ApplyLinkWrench.srv|*|string link_name;string reference_frame;geometry_msgs/Point reference_point;geometry_msgs/Wrench wrench;builtin_interfaces/Time start_time;builtin_interfaces/Duration duration;---;bool success;string status_message
gazebo_msgs/srv/BodyRequest.srv|*|string body_name;---;
gazebo_msgs/srv/DeleteEntity.srv|*|string name;---;bool success;string status_message
gazebo_msgs/srv/DeleteLight.srv|*|string light_name;---;bool success;string status_message
gazebo_msgs/srv/DeleteModel.srv|*|string model_name;---;bool success;string status_message
gazebo_msgs/srv/GetEntityState.srv|*|string name;string reference_frame;---;std_msgs/Header header;gazebo_msgs/EntityState state;bool success
gazebo_msgs/srv/GetJointProperties.srv|*|string joint_name;---;uint8 type;float64[] damping;float64[] position;float64[] rate;bool success;string status_message
gazebo_msgs/srv/GetLightProperties.srv|*|string light_name;---;std_msgs/ColorRGBA diffuse;float64 attenuation_constant;float64 attenuation_linear;float64 attenuation_quadratic;bool success;string status_message
gazebo_msgs/srv/GetLinkProperties.srv|*|string link_name;---;geometry_msgs/Pose com;bool gravity_mode;float64 mass;float64 ixx;float64 ixy;float64 ixz;float64 iyy;float64 iyz;float64 izz;bool success;string status_message
gazebo_msgs/srv/GetLinkState.srv|*|string link_name;string reference_frame;---;gazebo_msgs/LinkState link_state;bool success;string status_message
gazebo_msgs/srv/GetModelList.srv|*|;---;std_msgs/Header header;string[] model_names;bool success
gazebo_msgs/srv/GetModelProperties.srv|*|string model_name;---;string parent_model_name;string canonical_body_name;string[] body_names;string[] geom_names;string[] joint_names;string[] child_model_names;bool is_static;bool success;string status_message
gazebo_msgs/srv/GetModelState.srv|*|string model_name;string relative_entity_name;---;std_msgs/Header header;geometry_msgs/Pose pose;geometry_msgs/Twist twist;bool success;string status_message
gazebo_msgs/srv/GetPhysicsProperties.srv|*|;---;float64 time_step;bool pause;float64 max_update_rate;geometry_msgs/Vector3 gravity;gazebo_msgs/ODEPhysics ode_config;bool success;string status_message
gazebo_msgs/srv/GetWorldProperties.srv|*|;---;float64 sim_time;string[] model_names;bool rendering_enabled;bool success;string status_message
gazebo_msgs/srv/JointRequest.srv|*|string joint_name;---;
gazebo_msgs/srv/LinkRequest.srv|*|string link_name;---;
gazebo_msgs/srv/SetEntityState.srv|*|gazebo_msgs/EntityState state;---;bool success
gazebo_msgs/srv/SetJointProperties.srv|*|string joint_name;gazebo_msgs/ODEJointProperties ode_joint_config;---;bool success;string status_message
gazebo_msgs/srv/SetJointTrajectory.srv|*|string model_name;trajectory_msgs/JointTrajectory joint_trajectory;geometry_msgs/Pose model_pose;bool set_model_pose;bool disable_physics_updates;---;bool success;string status_message
gazebo_msgs/srv/SetLightProperties.srv|*|string light_name;std_msgs/ColorRGBA diffuse;float64 attenuation_constant;float64 attenuation_linear;float64 attenuation_quadratic;---;bool success;string status_message
gazebo_msgs/srv/SetLinkProperties.srv|*|string link_name;geometry_msgs/Pose com;bool gravity_mode;float64 mass;float64 ixx;float64 ixy;float64 ixz;float64 iyy;float64 iyz;float64 izz;---;bool success;string status_message
gazebo_msgs/srv/SetLinkState.srv|*|gazebo_msgs/LinkState link_state;---;bool success;string status_message
gazebo_msgs/srv/SetModelConfiguration.srv|*|string model_name;string urdf_param_name;string[] joint_names;float64[] joint_positions;---;bool success;string status_message
gazebo_msgs/srv/SetModelState.srv|*|gazebo_msgs/ModelState model_state;---;bool success;string status_message
gazebo_msgs/srv/SetPhysicsProperties.srv|*|float64 time_step;float64 max_update_rate;geometry_msgs/Vector3 gravity;gazebo_msgs/ODEPhysics ode_config;---;bool success;string status_message
gazebo_msgs/srv/SpawnEntity.srv|*|string name;string xml;string robot_namespace;geometry_msgs/Pose initial_pose;string reference_frame;---;bool success;string status_message
gazebo_msgs/srv/SpawnModel.srv|*|string model_name;string model_xml;string robot_namespace;geometry_msgs/Pose initial_pose;string reference_frame;---;bool success;string status_message
map_msgs/msg/OccupancyGridUpdate.msg|*|std_msgs/Header header;int32 x;int32 y;uint32 width;uint32 height;int8[] data
map_msgs/msg/PointCloud2Update.msg|*|std_msgs/Header header;uint32 type;sensor_msgs/PointCloud2 points
map_msgs/msg/ProjectedMap.msg|*|nav_msgs/OccupancyGrid map;float64 min_z;float64 max_z
map_msgs/msg/ProjectedMapInfo.msg|*|string frame_id;float64 x;float64 y;float64 width;float64 height;float64 min_z;float64 max_z
map_msgs/srv/GetMapROI.srv|*|float64 x;float64 y;float64 l_x;float64 l_y;---;nav_msgs/OccupancyGrid sub_map
map_msgs/srv/GetPointMap.srv|*|;---;sensor_msgs/PointCloud2 map
map_msgs/srv/GetPointMapROI.srv|*|float64 x;float64 y;float64 z;float64 r;float64 l_x;float64 l_y;float64 l_z;---;sensor_msgs/PointCloud2 sub_map
map_msgs/srv/ProjectedMapsInfo.srv|*|map_msgs/ProjectedMapInfo[] projected_maps_info;---;
map_msgs/srv/SaveMap.srv|*|std_msgs/String filename;---;
map_msgs/srv/SetMapProjections.srv|*|;---;map_msgs/ProjectedMapInfo[] projected_maps_info
nav2_msgs/action/AssistedTeleop.action|humble|builtin_interfaces/Duration time_allowance;---;builtin_interfaces/Duration total_elapsed_time;---;builtin_interfaces/Duration current_teleop_duration
nav2_msgs/action/AssistedTeleop.action|iron|builtin_interfaces/Duration time_allowance;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;---;builtin_interfaces/Duration current_teleop_duration
nav2_msgs/action/AssistedTeleop.action|jazzy,kilted|builtin_interfaces/Duration time_allowance;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;string error_msg;---;builtin_interfaces/Duration current_teleop_duration
nav2_msgs/action/BackUp.action|foxy,galactic|geometry_msgs/Point target;float32 speed;---;builtin_interfaces/Duration total_elapsed_time;---;float32 distance_traveled
nav2_msgs/action/BackUp.action|humble|geometry_msgs/Point target;float32 speed;builtin_interfaces/Duration time_allowance;---;builtin_interfaces/Duration total_elapsed_time;---;float32 distance_traveled
nav2_msgs/action/BackUp.action|iron|geometry_msgs/Point target;float32 speed;builtin_interfaces/Duration time_allowance;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;---;float32 distance_traveled
nav2_msgs/action/BackUp.action|jazzy|geometry_msgs/Point target;float32 speed;builtin_interfaces/Duration time_allowance;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;string error_msg;---;float32 distance_traveled
nav2_msgs/action/BackUp.action|kilted|geometry_msgs/Point target;float32 speed;builtin_interfaces/Duration time_allowance;bool disable_collision_checks;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;string error_msg;---;float32 distance_traveled
nav2_msgs/action/ComputeAndTrackRoute.action|humble|uint16 start_id;geometry_msgs/PoseStamped start;uint16 goal_id;geometry_msgs/PoseStamped goal;bool use_start;bool use_poses;---;builtin_interfaces/Duration execution_duration;---;uint16 last_node_id;uint16 next_node_id;uint16 current_edge_id;Route route;nav_msgs/Path path;string[] operations_triggered;bool rerouted
nav2_msgs/action/ComputeAndTrackRoute.action|jazzy|uint16 start_id;geometry_msgs/PoseStamped start;uint16 goal_id;geometry_msgs/PoseStamped goal;bool use_start;bool use_poses;---;builtin_interfaces/Duration execution_duration;uint16 error_code;---;uint16 last_node_id;uint16 next_node_id;uint16 current_edge_id;Route route;nav_msgs/Path path;string[] operations_triggered;bool rerouted
nav2_msgs/action/ComputeAndTrackRoute.action|kilted|uint16 start_id;geometry_msgs/PoseStamped start;uint16 goal_id;geometry_msgs/PoseStamped goal;bool use_start;bool use_poses;---;builtin_interfaces/Duration execution_duration;uint16 error_code;string error_msg;---;uint16 last_node_id;uint16 next_node_id;uint16 current_edge_id;Route route;nav_msgs/Path path;string[] operations_triggered;bool rerouted
nav2_msgs/action/ComputePathThroughPoses.action|galactic,humble|geometry_msgs/PoseStamped[] goals;geometry_msgs/PoseStamped start;string planner_id;bool use_start;---;nav_msgs/Path path;builtin_interfaces/Duration planning_time;---;
nav2_msgs/action/ComputePathThroughPoses.action|iron|geometry_msgs/PoseStamped[] goals;geometry_msgs/PoseStamped start;string planner_id;bool use_start;---;nav_msgs/Path path;builtin_interfaces/Duration planning_time;uint16 error_code;---;
nav2_msgs/action/ComputePathThroughPoses.action|jazzy|geometry_msgs/PoseStamped[] goals;geometry_msgs/PoseStamped start;string planner_id;bool use_start;---;nav_msgs/Path path;builtin_interfaces/Duration planning_time;uint16 error_code;string error_msg;---;
nav2_msgs/action/ComputePathThroughPoses.action|kilted|nav_msgs/Goals goals;geometry_msgs/PoseStamped start;string planner_id;bool use_start;---;nav_msgs/Path path;builtin_interfaces/Duration planning_time;uint16 error_code;string error_msg;---;
nav2_msgs/action/ComputePathToPose.action|foxy|geometry_msgs/PoseStamped pose;string planner_id;---;nav_msgs/Path path;builtin_interfaces/Duration planning_time;---;
nav2_msgs/action/ComputePathToPose.action|galactic,humble|geometry_msgs/PoseStamped goal;geometry_msgs/PoseStamped start;string planner_id;bool use_start;---;nav_msgs/Path path;builtin_interfaces/Duration planning_time;---;
nav2_msgs/action/ComputePathToPose.action|iron|geometry_msgs/PoseStamped goal;geometry_msgs/PoseStamped start;string planner_id;bool use_start;---;nav_msgs/Path path;builtin_interfaces/Duration planning_time;uint16 error_code;---;
nav2_msgs/action/ComputePathToPose.action|jazzy,kilted|geometry_msgs/PoseStamped goal;geometry_msgs/PoseStamped start;string planner_id;bool use_start;---;nav_msgs/Path path;builtin_interfaces/Duration planning_time;uint16 error_code;string error_msg;---;
nav2_msgs/action/ComputeRoute.action|humble|uint16 start_id;geometry_msgs/PoseStamped start;uint16 goal_id;geometry_msgs/PoseStamped goal;bool use_start;bool use_poses;---;builtin_interfaces/Duration planning_time;nav_msgs/Path path;Route route;---;
nav2_msgs/action/ComputeRoute.action|jazzy|uint16 start_id;geometry_msgs/PoseStamped start;uint16 goal_id;geometry_msgs/PoseStamped goal;bool use_start;bool use_poses;---;builtin_interfaces/Duration planning_time;nav_msgs/Path path;Route route;uint16 error_code;---;
nav2_msgs/action/ComputeRoute.action|kilted|uint16 start_id;geometry_msgs/PoseStamped start;uint16 goal_id;geometry_msgs/PoseStamped goal;bool use_start;bool use_poses;---;builtin_interfaces/Duration planning_time;nav_msgs/Path path;Route route;uint16 error_code;string error_msg;---;
nav2_msgs/action/DockRobot.action|*|bool use_dock_id;string dock_id;geometry_msgs/PoseStamped dock_pose;string dock_type;float32 max_staging_time;bool navigate_to_staging_pose;---;bool success;uint16 error_code;uint16 num_retries;string error_msg;---;uint16 state;builtin_interfaces/Duration docking_time;uint16 num_retries
nav2_msgs/action/DriveOnHeading.action|humble|geometry_msgs/Point target;float32 speed;builtin_interfaces/Duration time_allowance;---;builtin_interfaces/Duration total_elapsed_time;---;float32 distance_traveled
nav2_msgs/action/DriveOnHeading.action|iron|geometry_msgs/Point target;float32 speed;builtin_interfaces/Duration time_allowance;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;---;float32 distance_traveled
nav2_msgs/action/DriveOnHeading.action|jazzy|geometry_msgs/Point target;float32 speed;builtin_interfaces/Duration time_allowance;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;string error_msg;---;float32 distance_traveled
nav2_msgs/action/DriveOnHeading.action|kilted|geometry_msgs/Point target;float32 speed;builtin_interfaces/Duration time_allowance;bool disable_collision_checks;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;string error_msg;---;float32 distance_traveled
nav2_msgs/action/DummyBehavior.action|humble|std_msgs/String command;---;builtin_interfaces/Duration total_elapsed_time;---;
nav2_msgs/action/DummyBehavior.action|iron|std_msgs/String command;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;---;
nav2_msgs/action/DummyBehavior.action|jazzy,kilted|std_msgs/String command;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;string error_msg;---;
nav2_msgs/action/DummyRecovery.action|*|std_msgs/String command;---;builtin_interfaces/Duration total_elapsed_time;---;
nav2_msgs/action/FollowGPSWaypoints.action|iron|uint32 number_of_loops;uint32 goal_index;geographic_msgs/GeoPose[] gps_poses;---;MissedWaypoint[] missed_waypoints;---;uint32 current_waypoint
nav2_msgs/action/FollowGPSWaypoints.action|jazzy|uint32 number_of_loops;uint32 goal_index;geographic_msgs/GeoPose[] gps_poses;---;MissedWaypoint[] missed_waypoints;int16 error_code;string error_msg;---;uint32 current_waypoint
nav2_msgs/action/FollowGPSWaypoints.action|kilted|uint32 number_of_loops;uint32 goal_index;geographic_msgs/GeoPose[] gps_poses;---;WaypointStatus[] missed_waypoints;int16 error_code;string error_msg;---;uint32 current_waypoint
nav2_msgs/action/FollowObject.action|*|string pose_topic;string tracked_frame;builtin_interfaces/Duration max_duration;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;uint16 num_retries;string error_msg;---;uint16 state;builtin_interfaces/Duration following_time;uint16 num_retries
nav2_msgs/action/FollowPath.action|foxy|nav_msgs/Path path;string controller_id;---;std_msgs/Empty result;---;float32 distance_to_goal;float32 speed
nav2_msgs/action/FollowPath.action|galactic,humble|nav_msgs/Path path;string controller_id;string goal_checker_id;---;std_msgs/Empty result;---;float32 distance_to_goal;float32 speed
nav2_msgs/action/FollowPath.action|iron|nav_msgs/Path path;string controller_id;string goal_checker_id;string progress_checker_id;---;std_msgs/Empty result;uint16 error_code;---;float32 distance_to_goal;float32 speed
nav2_msgs/action/FollowPath.action|jazzy,kilted|nav_msgs/Path path;string controller_id;string goal_checker_id;string progress_checker_id;---;std_msgs/Empty result;uint16 error_code;string error_msg;---;float32 distance_to_goal;float32 speed
nav2_msgs/action/FollowWaypoints.action|foxy,galactic,humble|geometry_msgs/PoseStamped[] poses;---;int32[] missed_waypoints;---;uint32 current_waypoint
nav2_msgs/action/FollowWaypoints.action|iron|uint32 number_of_loops;uint32 goal_index;geometry_msgs/PoseStamped[] poses;---;MissedWaypoint[] missed_waypoints;---;uint32 current_waypoint
nav2_msgs/action/FollowWaypoints.action|jazzy|uint32 number_of_loops;uint32 goal_index;geometry_msgs/PoseStamped[] poses;---;MissedWaypoint[] missed_waypoints;uint16 error_code;string error_msg;---;uint32 current_waypoint
nav2_msgs/action/FollowWaypoints.action|kilted|uint32 number_of_loops;uint32 goal_index;geometry_msgs/PoseStamped[] poses;---;WaypointStatus[] missed_waypoints;uint16 error_code;string error_msg;---;uint32 current_waypoint
nav2_msgs/action/NavigateThroughPoses.action|galactic,humble|geometry_msgs/PoseStamped[] poses;string behavior_tree;---;std_msgs/Empty result;---;geometry_msgs/PoseStamped current_pose;builtin_interfaces/Duration navigation_time;builtin_interfaces/Duration estimated_time_remaining;int16 number_of_recoveries;float32 distance_remaining;int16 number_of_poses_remaining
nav2_msgs/action/NavigateThroughPoses.action|iron|geometry_msgs/PoseStamped[] poses;string behavior_tree;---;uint16 error_code;---;geometry_msgs/PoseStamped current_pose;builtin_interfaces/Duration navigation_time;builtin_interfaces/Duration estimated_time_remaining;int16 number_of_recoveries;float32 distance_remaining;int16 number_of_poses_remaining
nav2_msgs/action/NavigateThroughPoses.action|jazzy|geometry_msgs/PoseStamped[] poses;string behavior_tree;---;uint16 error_code;string error_msg;---;geometry_msgs/PoseStamped current_pose;builtin_interfaces/Duration navigation_time;builtin_interfaces/Duration estimated_time_remaining;int16 number_of_recoveries;float32 distance_remaining;int16 number_of_poses_remaining
nav2_msgs/action/NavigateThroughPoses.action|kilted|nav_msgs/Goals poses;string behavior_tree;---;uint16 error_code;string error_msg;WaypointStatus[] waypoint_statuses;---;geometry_msgs/PoseStamped current_pose;builtin_interfaces/Duration navigation_time;builtin_interfaces/Duration estimated_time_remaining;int16 number_of_recoveries;float32 distance_remaining;int16 number_of_poses_remaining;WaypointStatus[] waypoint_statuses
nav2_msgs/action/NavigateToPose.action|foxy|geometry_msgs/PoseStamped pose;string behavior_tree;---;std_msgs/Empty result;---;geometry_msgs/PoseStamped current_pose;builtin_interfaces/Duration navigation_time;int16 number_of_recoveries;float32 distance_remaining
nav2_msgs/action/NavigateToPose.action|galactic,humble|geometry_msgs/PoseStamped pose;string behavior_tree;---;std_msgs/Empty result;---;geometry_msgs/PoseStamped current_pose;builtin_interfaces/Duration navigation_time;builtin_interfaces/Duration estimated_time_remaining;int16 number_of_recoveries;float32 distance_remaining
nav2_msgs/action/NavigateToPose.action|iron|geometry_msgs/PoseStamped pose;string behavior_tree;---;uint16 error_code;---;geometry_msgs/PoseStamped current_pose;builtin_interfaces/Duration navigation_time;builtin_interfaces/Duration estimated_time_remaining;int16 number_of_recoveries;float32 distance_remaining
nav2_msgs/action/NavigateToPose.action|jazzy,kilted|geometry_msgs/PoseStamped pose;string behavior_tree;---;uint16 error_code;string error_msg;---;geometry_msgs/PoseStamped current_pose;builtin_interfaces/Duration navigation_time;builtin_interfaces/Duration estimated_time_remaining;int16 number_of_recoveries;float32 distance_remaining
nav2_msgs/action/SmoothPath.action|humble|nav_msgs/Path path;string smoother_id;builtin_interfaces/Duration max_smoothing_duration;bool check_for_collisions;---;nav_msgs/Path path;builtin_interfaces/Duration smoothing_duration;bool was_completed;---;
nav2_msgs/action/SmoothPath.action|iron|nav_msgs/Path path;string smoother_id;builtin_interfaces/Duration max_smoothing_duration;bool check_for_collisions;---;nav_msgs/Path path;builtin_interfaces/Duration smoothing_duration;bool was_completed;uint16 error_code;---;
nav2_msgs/action/SmoothPath.action|jazzy,kilted|nav_msgs/Path path;string smoother_id;builtin_interfaces/Duration max_smoothing_duration;bool check_for_collisions;---;nav_msgs/Path path;builtin_interfaces/Duration smoothing_duration;bool was_completed;uint16 error_code;string error_msg;---;
nav2_msgs/action/Spin.action|foxy,galactic|float32 target_yaw;---;builtin_interfaces/Duration total_elapsed_time;---;float32 angular_distance_traveled
nav2_msgs/action/Spin.action|humble|float32 target_yaw;builtin_interfaces/Duration time_allowance;---;builtin_interfaces/Duration total_elapsed_time;---;float32 angular_distance_traveled
nav2_msgs/action/Spin.action|iron|float32 target_yaw;builtin_interfaces/Duration time_allowance;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;---;float32 angular_distance_traveled
nav2_msgs/action/Spin.action|jazzy|float32 target_yaw;builtin_interfaces/Duration time_allowance;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;string error_msg;---;float32 angular_distance_traveled
nav2_msgs/action/Spin.action|kilted|float32 target_yaw;builtin_interfaces/Duration time_allowance;bool disable_collision_checks;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;string error_msg;---;float32 angular_distance_traveled
nav2_msgs/action/UndockRobot.action|*|string dock_type;float32 max_undocking_time;---;bool success;uint16 error_code;string error_msg;---;
nav2_msgs/action/Wait.action|foxy,galactic,humble|builtin_interfaces/Duration time;---;builtin_interfaces/Duration total_elapsed_time;---;builtin_interfaces/Duration time_left
nav2_msgs/action/Wait.action|iron|builtin_interfaces/Duration time;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;---;builtin_interfaces/Duration time_left
nav2_msgs/action/Wait.action|jazzy,kilted|builtin_interfaces/Duration time;---;builtin_interfaces/Duration total_elapsed_time;uint16 error_code;string error_msg;---;builtin_interfaces/Duration time_left
nav2_msgs/msg/BehaviorTreeLog.msg|*|builtin_interfaces/Time timestamp;BehaviorTreeStatusChange[] event_log
nav2_msgs/msg/BehaviorTreeStatusChange.msg|foxy,galactic,humble,iron|builtin_interfaces/Time timestamp;string node_name;string previous_status;string current_status
nav2_msgs/msg/BehaviorTreeStatusChange.msg|jazzy,kilted|builtin_interfaces/Time timestamp;string node_name;uint16 uid;string previous_status;string current_status
nav2_msgs/msg/CollisionDetectorState.msg|*|string[] polygons;bool[] detections
nav2_msgs/msg/CollisionMonitorState.msg|*|uint8 action_type;string polygon_name
nav2_msgs/msg/Costmap.msg|*|std_msgs/Header header;CostmapMetaData metadata;uint8[] data
nav2_msgs/msg/CostmapFilterInfo.msg|*|std_msgs/Header header;uint8 type;string filter_mask_topic;float32 base;float32 multiplier
nav2_msgs/msg/CostmapMetaData.msg|*|builtin_interfaces/Time map_load_time;builtin_interfaces/Time update_time;string layer;float32 resolution;uint32 size_x;uint32 size_y;geometry_msgs/Pose origin
nav2_msgs/msg/CostmapUpdate.msg|*|std_msgs/Header header;uint32 x;uint32 y;uint32 size_x;uint32 size_y;uint8[] data
nav2_msgs/msg/CriticsStats.msg|*|builtin_interfaces/Time stamp;string[] critics;bool[] changed;float32[] costs_sum
nav2_msgs/msg/EdgeCost.msg|*|uint16 edgeid;float32 cost
nav2_msgs/msg/MissedWaypoint.msg|*|uint32 index;geometry_msgs/PoseStamped goal;uint16 error_code
nav2_msgs/msg/Particle.msg|*|geometry_msgs/Pose pose;float64 weight
nav2_msgs/msg/ParticleCloud.msg|*|std_msgs/Header header;Particle[] particles
nav2_msgs/msg/Route.msg|*|std_msgs/Header header;float32 route_cost;RouteNode[] nodes;RouteEdge[] edges
nav2_msgs/msg/RouteEdge.msg|*|uint16 edgeid;geometry_msgs/Point start;geometry_msgs/Point end
nav2_msgs/msg/RouteNode.msg|*|uint16 nodeid;geometry_msgs/Point position
nav2_msgs/msg/SpeedLimit.msg|*|std_msgs/Header header;bool percentage;float64 speed_limit
nav2_msgs/msg/Trajectory.msg|*|std_msgs/Header header;TrajectoryPoint[] points
nav2_msgs/msg/TrajectoryPoint.msg|*|builtin_interfaces/Duration time_from_start;geometry_msgs/Pose pose;geometry_msgs/Twist velocity;geometry_msgs/Accel acceleration;geometry_msgs/Wrench effort
nav2_msgs/msg/VoxelGrid.msg|*|std_msgs/Header header;uint32[] data;geometry_msgs/Point32 origin;geometry_msgs/Vector3 resolutions;uint32 size_x;uint32 size_y;uint32 size_z
nav2_msgs/msg/WaypointStatus.msg|*|uint8 waypoint_status;uint32 waypoint_index;geometry_msgs/PoseStamped waypoint_pose;uint16 error_code;string error_msg
nav2_msgs/srv/ClearCostmapAroundPose.srv|*|geometry_msgs/PoseStamped pose;float64 reset_distance;---;std_msgs/Empty response
nav2_msgs/srv/ClearCostmapAroundRobot.srv|foxy|float32 window_size_x;float32 window_size_y;---;std_msgs/Empty response
nav2_msgs/srv/ClearCostmapAroundRobot.srv|galactic,humble,iron,jazzy,kilted|float32 reset_distance;---;std_msgs/Empty response
nav2_msgs/srv/ClearCostmapExceptRegion.srv|*|float32 reset_distance;---;std_msgs/Empty response
nav2_msgs/srv/ClearEntireCostmap.srv|*|std_msgs/Empty request;---;std_msgs/Empty response
nav2_msgs/srv/DynamicEdges.srv|*|uint16[] closed_edges;uint16[] opened_edges;EdgeCost[] adjust_edges;---;bool success
nav2_msgs/srv/GetCost.srv|*|bool use_footprint;float32 x;float32 y;float32 theta;---;float32 cost
nav2_msgs/srv/GetCostmap.srv|*|nav2_msgs/CostmapMetaData specs;---;nav2_msgs/Costmap map
nav2_msgs/srv/GetCosts.srv|*|bool use_footprint;geometry_msgs/PoseStamped[] poses;---;float32[] costs;bool success
nav2_msgs/srv/IsPathValid.srv|humble,iron,jazzy|nav_msgs/Path path;---;bool is_valid;int32[] invalid_pose_indices
nav2_msgs/srv/IsPathValid.srv|kilted|nav_msgs/Path path;uint8 max_cost;bool consider_unknown_as_obstacle;---;bool is_valid;int32[] invalid_pose_indices
nav2_msgs/srv/LoadMap.srv|*|string map_url;---;nav_msgs/OccupancyGrid map;uint8 result
nav2_msgs/srv/ManageLifecycleNodes.srv|*|uint8 command;---;bool success
nav2_msgs/srv/ReloadDockDatabase.srv|*|string filepath;---;bool success
nav2_msgs/srv/SaveMap.srv|*|string map_topic;string map_url;string image_format;string map_mode;float32 free_thresh;float32 occupied_thresh;---;bool result
nav2_msgs/srv/SetInitialPose.srv|*|geometry_msgs/PoseWithCovarianceStamped pose;---;
nav2_msgs/srv/SetRouteGraph.srv|*|string graph_filepath;---;bool success
nav2_msgs/srv/Toggle.srv|*|bool enable;---;bool success;string message
nav_2d_msgs/msg/Path2D.msg|*|std_msgs/Header header;geometry_msgs/Pose2D[] poses
nav_2d_msgs/msg/Pose2D32.msg|*|float32 x;float32 y;float32 theta
nav_2d_msgs/msg/Pose2DStamped.msg|*|std_msgs/Header header;geometry_msgs/Pose2D pose
nav_2d_msgs/msg/Twist2D.msg|*|float64 x;float64 y;float64 theta
nav_2d_msgs/msg/Twist2D32.msg|*|float32 x;float32 y;float32 theta
nav_2d_msgs/msg/Twist2DStamped.msg|*|std_msgs/Header header;Twist2D velocity
nav_msgs/srv/GetMap.srv|*|;---;OccupancyGrid map
nav_msgs/srv/GetPlan.srv|*|geometry_msgs/PoseStamped start;geometry_msgs/PoseStamped goal;float32 tolerance;---;Path plan
nav_msgs/srv/LoadMap.srv|*|string map_url;---;nav_msgs/OccupancyGrid map;uint8 result
nav_msgs/srv/SetMap.srv|*|nav_msgs/OccupancyGrid map;geometry_msgs/PoseWithCovarianceStamped initial_pose;---;bool success
rosbag2_interfaces/msg/ReadSplitEvent.msg|humble,iron|string closed_file;string opened_file
rosbag2_interfaces/msg/ReadSplitEvent.msg|jazzy,kilted|string closed_file;string opened_file;string node_name
rosbag2_interfaces/msg/WriteSplitEvent.msg|humble,iron|string closed_file;string opened_file
rosbag2_interfaces/msg/WriteSplitEvent.msg|jazzy,kilted|string closed_file;string opened_file;string node_name
rosbag2_interfaces/srv/Burst.srv|*|uint64 num_messages;---;uint64 actually_burst
rosbag2_interfaces/srv/GetRate.srv|*|;---;float64 rate
rosbag2_interfaces/srv/IsPaused.srv|*|;---;bool paused
rosbag2_interfaces/srv/Pause.srv|*|;---;
rosbag2_interfaces/srv/Play.srv|*|builtin_interfaces/Time start_offset;builtin_interfaces/Duration playback_duration;builtin_interfaces/Time playback_until_timestamp;---;bool success
rosbag2_interfaces/srv/PlayNext.srv|*|;---;bool success
rosbag2_interfaces/srv/Resume.srv|*|;---;
rosbag2_interfaces/srv/Seek.srv|*|builtin_interfaces/Time time;---;bool success
rosbag2_interfaces/srv/SetRate.srv|*|float64 rate;---;bool success
rosbag2_interfaces/srv/Snapshot.srv|*|;---;bool success
rosbag2_interfaces/srv/SplitBagfile.srv|*|;---;
rosbag2_interfaces/srv/Stop.srv|*|;---;
rosbag2_interfaces/srv/TogglePaused.srv|*|;---;
std_srvs/srv/Empty.srv|*|;---;
std_srvs/srv/SetBool.srv|*|bool data;---;bool success;string message
std_srvs/srv/Trigger.srv|*|;---;bool success;string message
velodyne_msgs/msg/VelodynePacket.msg|*|builtin_interfaces/Time stamp;uint8[1206] data
velodyne_msgs/msg/VelodyneScan.msg|*|std_msgs/Header header;VelodynePacket[] packets
`;
