// Written by `dc-engine types`.

export declare namespace action_msgs {
  export interface GoalInfo {
    goal_id: unique_identifier_msgs.UUID;
    stamp: builtin_interfaces.Time;
  }
  export interface GoalStatus {
    goal_info: action_msgs.GoalInfo;
    status: number;
  }
  export interface GoalStatusArray {
    status_list: action_msgs.GoalStatus[];
  }
}

export declare namespace builtin_interfaces {
  export interface Duration {
    sec: number;
    nanosec: number;
  }
  export interface Time {
    sec: number;
    nanosec: number;
  }
}

export declare namespace diagnostic_msgs {
  export interface DiagnosticArray {
    header: std_msgs.Header;
    status: diagnostic_msgs.DiagnosticStatus[];
  }
  export interface DiagnosticStatus {
    level: number;
    name: string;
    message: string;
    hardware_id: string;
    values: diagnostic_msgs.KeyValue[];
  }
  export interface KeyValue {
    key: string;
    value: string;
  }
}

export declare namespace geometry_msgs {
  export interface Accel {
    linear: geometry_msgs.Vector3;
    angular: geometry_msgs.Vector3;
  }
  export interface AccelStamped {
    header: std_msgs.Header;
    accel: geometry_msgs.Accel;
  }
  export interface AccelWithCovariance {
    accel: geometry_msgs.Accel;
    covariance: number[];
  }
  export interface AccelWithCovarianceStamped {
    header: std_msgs.Header;
    accel: geometry_msgs.AccelWithCovariance;
  }
  export interface Inertia {
    m: number;
    com: geometry_msgs.Vector3;
    ixx: number;
    ixy: number;
    ixz: number;
    iyy: number;
    iyz: number;
    izz: number;
  }
  export interface InertiaStamped {
    header: std_msgs.Header;
    inertia: geometry_msgs.Inertia;
  }
  export interface Point {
    x: number;
    y: number;
    z: number;
  }
  export interface Point32 {
    x: number;
    y: number;
    z: number;
  }
  export interface PointStamped {
    header: std_msgs.Header;
    point: geometry_msgs.Point;
  }
  export interface Polygon {
    points: geometry_msgs.Point32[];
  }
  export interface PolygonInstance {
    polygon: geometry_msgs.Polygon;
    id: bigint;
  }
  export interface PolygonInstanceStamped {
    header: std_msgs.Header;
    polygon: geometry_msgs.PolygonInstance;
  }
  export interface PolygonStamped {
    header: std_msgs.Header;
    polygon: geometry_msgs.Polygon;
  }
  export interface Pose {
    position: geometry_msgs.Point;
    orientation: geometry_msgs.Quaternion;
  }
  export interface Pose2D {
    x: number;
    y: number;
    theta: number;
  }
  export interface PoseArray {
    header: std_msgs.Header;
    poses: geometry_msgs.Pose[];
  }
  export interface PoseStamped {
    header: std_msgs.Header;
    pose: geometry_msgs.Pose;
  }
  export interface PoseWithCovariance {
    pose: geometry_msgs.Pose;
    covariance: number[];
  }
  export interface PoseWithCovarianceStamped {
    header: std_msgs.Header;
    pose: geometry_msgs.PoseWithCovariance;
  }
  export interface Quaternion {
    x: number;
    y: number;
    z: number;
    w: number;
  }
  export interface QuaternionStamped {
    header: std_msgs.Header;
    quaternion: geometry_msgs.Quaternion;
  }
  export interface Transform {
    translation: geometry_msgs.Vector3;
    rotation: geometry_msgs.Quaternion;
  }
  export interface TransformStamped {
    header: std_msgs.Header;
    child_frame_id: string;
    transform: geometry_msgs.Transform;
  }
  export interface Twist {
    linear: geometry_msgs.Vector3;
    angular: geometry_msgs.Vector3;
  }
  export interface TwistStamped {
    header: std_msgs.Header;
    twist: geometry_msgs.Twist;
  }
  export interface TwistWithCovariance {
    twist: geometry_msgs.Twist;
    covariance: number[];
  }
  export interface TwistWithCovarianceStamped {
    header: std_msgs.Header;
    twist: geometry_msgs.TwistWithCovariance;
  }
  export interface Vector3 {
    x: number;
    y: number;
    z: number;
  }
  export interface Vector3Stamped {
    header: std_msgs.Header;
    vector: geometry_msgs.Vector3;
  }
  export interface VelocityStamped {
    header: std_msgs.Header;
    body_frame_id: string;
    reference_frame_id: string;
    velocity: geometry_msgs.Twist;
  }
  export interface Wrench {
    force: geometry_msgs.Vector3;
    torque: geometry_msgs.Vector3;
  }
  export interface WrenchStamped {
    header: std_msgs.Header;
    wrench: geometry_msgs.Wrench;
  }
}

export declare namespace nav_msgs {
  export interface GridCells {
    header: std_msgs.Header;
    cell_width: number;
    cell_height: number;
    cells: geometry_msgs.Point[];
  }
  export interface MapMetaData {
    map_load_time: builtin_interfaces.Time;
    resolution: number;
    width: number;
    height: number;
    origin: geometry_msgs.Pose;
  }
  export interface OccupancyGrid {
    header: std_msgs.Header;
    info: nav_msgs.MapMetaData;
    data: number[];
  }
  export interface Odometry {
    header: std_msgs.Header;
    child_frame_id: string;
    pose: geometry_msgs.PoseWithCovariance;
    twist: geometry_msgs.TwistWithCovariance;
  }
  export interface Path {
    header: std_msgs.Header;
    poses: geometry_msgs.PoseStamped[];
  }
}

export declare namespace rosgraph_msgs {
  export interface Clock {
    clock: builtin_interfaces.Time;
  }
}

export declare namespace sensor_msgs {
  export interface BatteryState {
    header: std_msgs.Header;
    voltage: number;
    temperature: number;
    current: number;
    charge: number;
    capacity: number;
    design_capacity: number;
    percentage: number;
    power_supply_status: number;
    power_supply_health: number;
    power_supply_technology: number;
    present: boolean;
    cell_voltage: number[];
    cell_temperature: number[];
    location: string;
    serial_number: string;
  }
  export interface CameraInfo {
    header: std_msgs.Header;
    height: number;
    width: number;
    distortion_model: string;
    d: number[];
    k: number[];
    r: number[];
    p: number[];
    binning_x: number;
    binning_y: number;
    roi: sensor_msgs.RegionOfInterest;
  }
  export interface ChannelFloat32 {
    name: string;
    values: number[];
  }
  export interface CompressedImage {
    header: std_msgs.Header;
    format: string;
    data: Uint8Array;
  }
  export interface FluidPressure {
    header: std_msgs.Header;
    fluid_pressure: number;
    variance: number;
  }
  export interface Illuminance {
    header: std_msgs.Header;
    illuminance: number;
    variance: number;
  }
  export interface Image {
    header: std_msgs.Header;
    height: number;
    width: number;
    encoding: string;
    is_bigendian: number;
    step: number;
    data: Uint8Array;
  }
  export interface Imu {
    header: std_msgs.Header;
    orientation: geometry_msgs.Quaternion;
    orientation_covariance: number[];
    angular_velocity: geometry_msgs.Vector3;
    angular_velocity_covariance: number[];
    linear_acceleration: geometry_msgs.Vector3;
    linear_acceleration_covariance: number[];
  }
  export interface JointState {
    header: std_msgs.Header;
    name: string[];
    position: number[];
    velocity: number[];
    effort: number[];
  }
  export interface Joy {
    header: std_msgs.Header;
    axes: number[];
    buttons: number[];
  }
  export interface JoyFeedback {
    type: number;
    id: number;
    intensity: number;
  }
  export interface JoyFeedbackArray {
    array: sensor_msgs.JoyFeedback[];
  }
  export interface LaserEcho {
    echoes: number[];
  }
  export interface LaserScan {
    header: std_msgs.Header;
    angle_min: number;
    angle_max: number;
    angle_increment: number;
    time_increment: number;
    scan_time: number;
    range_min: number;
    range_max: number;
    ranges: number[];
    intensities: number[];
  }
  export interface MagneticField {
    header: std_msgs.Header;
    magnetic_field: geometry_msgs.Vector3;
    magnetic_field_covariance: number[];
  }
  export interface MultiDOFJointState {
    header: std_msgs.Header;
    joint_names: string[];
    transforms: geometry_msgs.Transform[];
    twist: geometry_msgs.Twist[];
    wrench: geometry_msgs.Wrench[];
  }
  export interface MultiEchoLaserScan {
    header: std_msgs.Header;
    angle_min: number;
    angle_max: number;
    angle_increment: number;
    time_increment: number;
    scan_time: number;
    range_min: number;
    range_max: number;
    ranges: sensor_msgs.LaserEcho[];
    intensities: sensor_msgs.LaserEcho[];
  }
  export interface NavSatFix {
    header: std_msgs.Header;
    status: sensor_msgs.NavSatStatus;
    latitude: number;
    longitude: number;
    altitude: number;
    position_covariance: number[];
    position_covariance_type: number;
  }
  export interface NavSatStatus {
    status: number;
    service: number;
  }
  export interface PointCloud {
    header: std_msgs.Header;
    points: geometry_msgs.Point32[];
    channels: sensor_msgs.ChannelFloat32[];
  }
  export interface PointCloud2 {
    header: std_msgs.Header;
    height: number;
    width: number;
    fields: sensor_msgs.PointField[];
    is_bigendian: boolean;
    point_step: number;
    row_step: number;
    data: Uint8Array;
    is_dense: boolean;
  }
  export interface PointField {
    name: string;
    offset: number;
    datatype: number;
    count: number;
  }
  export interface Range {
    header: std_msgs.Header;
    radiation_type: number;
    field_of_view: number;
    min_range: number;
    max_range: number;
    range: number;
    variance: number;
  }
  export interface RegionOfInterest {
    x_offset: number;
    y_offset: number;
    height: number;
    width: number;
    do_rectify: boolean;
  }
  export interface RelativeHumidity {
    header: std_msgs.Header;
    relative_humidity: number;
    variance: number;
  }
  export interface Temperature {
    header: std_msgs.Header;
    temperature: number;
    variance: number;
  }
  export interface TimeReference {
    header: std_msgs.Header;
    time_ref: builtin_interfaces.Time;
    source: string;
  }
}

export declare namespace std_msgs {
  export interface Bool {
    data: boolean;
  }
  export interface Byte {
    data: number;
  }
  export interface ByteMultiArray {
    layout: std_msgs.MultiArrayLayout;
    data: Uint8Array;
  }
  export interface Char {
    data: number;
  }
  export interface ColorRGBA {
    r: number;
    g: number;
    b: number;
    a: number;
  }
  export type Empty = { [field: string]: never };
  export interface Float32 {
    data: number;
  }
  export interface Float32MultiArray {
    layout: std_msgs.MultiArrayLayout;
    data: number[];
  }
  export interface Float64 {
    data: number;
  }
  export interface Float64MultiArray {
    layout: std_msgs.MultiArrayLayout;
    data: number[];
  }
  export interface Header {
    stamp: builtin_interfaces.Time;
    frame_id: string;
  }
  export interface Int16 {
    data: number;
  }
  export interface Int16MultiArray {
    layout: std_msgs.MultiArrayLayout;
    data: number[];
  }
  export interface Int32 {
    data: number;
  }
  export interface Int32MultiArray {
    layout: std_msgs.MultiArrayLayout;
    data: number[];
  }
  export interface Int64 {
    data: bigint;
  }
  export interface Int64MultiArray {
    layout: std_msgs.MultiArrayLayout;
    data: bigint[];
  }
  export interface Int8 {
    data: number;
  }
  export interface Int8MultiArray {
    layout: std_msgs.MultiArrayLayout;
    data: number[];
  }
  export interface MultiArrayDimension {
    label: string;
    size: number;
    stride: number;
  }
  export interface MultiArrayLayout {
    dim: std_msgs.MultiArrayDimension[];
    data_offset: number;
  }
  export interface String {
    data: string;
  }
  export interface UInt16 {
    data: number;
  }
  export interface UInt16MultiArray {
    layout: std_msgs.MultiArrayLayout;
    data: number[];
  }
  export interface UInt32 {
    data: number;
  }
  export interface UInt32MultiArray {
    layout: std_msgs.MultiArrayLayout;
    data: number[];
  }
  export interface UInt64 {
    data: bigint;
  }
  export interface UInt64MultiArray {
    layout: std_msgs.MultiArrayLayout;
    data: bigint[];
  }
  export interface UInt8 {
    data: number;
  }
  export interface UInt8MultiArray {
    layout: std_msgs.MultiArrayLayout;
    data: Uint8Array;
  }
}

export declare namespace tf2_msgs {
  export interface TF2Error {
    error: number;
    error_string: string;
  }
  export interface TFMessage {
    transforms: geometry_msgs.TransformStamped[];
  }
}

export declare namespace trajectory_msgs {
  export interface JointTrajectory {
    header: std_msgs.Header;
    joint_names: string[];
    points: trajectory_msgs.JointTrajectoryPoint[];
  }
  export interface JointTrajectoryPoint {
    positions: number[];
    velocities: number[];
    accelerations: number[];
    effort: number[];
    time_from_start: builtin_interfaces.Duration;
  }
  export interface MultiDOFJointTrajectory {
    header: std_msgs.Header;
    joint_names: string[];
    points: trajectory_msgs.MultiDOFJointTrajectoryPoint[];
  }
  export interface MultiDOFJointTrajectoryPoint {
    transforms: geometry_msgs.Transform[];
    velocities: geometry_msgs.Twist[];
    accelerations: geometry_msgs.Twist[];
    time_from_start: builtin_interfaces.Duration;
  }
}

export declare namespace unique_identifier_msgs {
  export interface UUID {
    uuid: Uint8Array;
  }
}

export declare namespace visualization_msgs {
  export interface ImageMarker {
    header: std_msgs.Header;
    ns: string;
    id: number;
    type: number;
    action: number;
    position: geometry_msgs.Point;
    scale: number;
    outline_color: std_msgs.ColorRGBA;
    filled: number;
    fill_color: std_msgs.ColorRGBA;
    lifetime: builtin_interfaces.Duration;
    points: geometry_msgs.Point[];
    outline_colors: std_msgs.ColorRGBA[];
  }
  export interface InteractiveMarker {
    header: std_msgs.Header;
    pose: geometry_msgs.Pose;
    name: string;
    description: string;
    scale: number;
    menu_entries: visualization_msgs.MenuEntry[];
    controls: visualization_msgs.InteractiveMarkerControl[];
  }
  export interface InteractiveMarkerControl {
    name: string;
    orientation: geometry_msgs.Quaternion;
    orientation_mode: number;
    interaction_mode: number;
    always_visible: boolean;
    markers: visualization_msgs.Marker[];
    independent_marker_orientation: boolean;
    description: string;
  }
  export interface InteractiveMarkerFeedback {
    header: std_msgs.Header;
    client_id: string;
    marker_name: string;
    control_name: string;
    event_type: number;
    pose: geometry_msgs.Pose;
    menu_entry_id: number;
    mouse_point: geometry_msgs.Point;
    mouse_point_valid: boolean;
  }
  export interface InteractiveMarkerInit {
    server_id: string;
    seq_num: bigint;
    markers: visualization_msgs.InteractiveMarker[];
  }
  export interface InteractiveMarkerPose {
    header: std_msgs.Header;
    pose: geometry_msgs.Pose;
    name: string;
  }
  export interface InteractiveMarkerUpdate {
    server_id: string;
    seq_num: bigint;
    type: number;
    markers: visualization_msgs.InteractiveMarker[];
    poses: visualization_msgs.InteractiveMarkerPose[];
    erases: string[];
  }
  export interface Marker {
    header: std_msgs.Header;
    ns: string;
    id: number;
    type: number;
    action: number;
    pose: geometry_msgs.Pose;
    scale: geometry_msgs.Vector3;
    color: std_msgs.ColorRGBA;
    lifetime: builtin_interfaces.Duration;
    frame_locked: boolean;
    points: geometry_msgs.Point[];
    colors: std_msgs.ColorRGBA[];
    texture_resource: string;
    texture: sensor_msgs.CompressedImage;
    uv_coordinates: visualization_msgs.UVCoordinate[];
    text: string;
    mesh_resource: string;
    mesh_file: visualization_msgs.MeshFile;
    mesh_use_embedded_materials: boolean;
  }
  export interface MarkerArray {
    markers: visualization_msgs.Marker[];
  }
  export interface MenuEntry {
    id: number;
    parent_id: number;
    title: string;
    command: string;
    command_type: number;
  }
  export interface MeshFile {
    filename: string;
    data: Uint8Array;
  }
  export interface UVCoordinate {
    u: number;
    v: number;
  }
}

export interface Messages {
  "action_msgs/msg/GoalInfo": action_msgs.GoalInfo;
  "action_msgs/msg/GoalStatus": action_msgs.GoalStatus;
  "action_msgs/msg/GoalStatusArray": action_msgs.GoalStatusArray;
  "builtin_interfaces/msg/Duration": builtin_interfaces.Duration;
  "builtin_interfaces/msg/Time": builtin_interfaces.Time;
  "diagnostic_msgs/msg/DiagnosticArray": diagnostic_msgs.DiagnosticArray;
  "diagnostic_msgs/msg/DiagnosticStatus": diagnostic_msgs.DiagnosticStatus;
  "diagnostic_msgs/msg/KeyValue": diagnostic_msgs.KeyValue;
  "geometry_msgs/msg/Accel": geometry_msgs.Accel;
  "geometry_msgs/msg/AccelStamped": geometry_msgs.AccelStamped;
  "geometry_msgs/msg/AccelWithCovariance": geometry_msgs.AccelWithCovariance;
  "geometry_msgs/msg/AccelWithCovarianceStamped": geometry_msgs.AccelWithCovarianceStamped;
  "geometry_msgs/msg/Inertia": geometry_msgs.Inertia;
  "geometry_msgs/msg/InertiaStamped": geometry_msgs.InertiaStamped;
  "geometry_msgs/msg/Point": geometry_msgs.Point;
  "geometry_msgs/msg/Point32": geometry_msgs.Point32;
  "geometry_msgs/msg/PointStamped": geometry_msgs.PointStamped;
  "geometry_msgs/msg/Polygon": geometry_msgs.Polygon;
  "geometry_msgs/msg/PolygonInstance": geometry_msgs.PolygonInstance;
  "geometry_msgs/msg/PolygonInstanceStamped": geometry_msgs.PolygonInstanceStamped;
  "geometry_msgs/msg/PolygonStamped": geometry_msgs.PolygonStamped;
  "geometry_msgs/msg/Pose": geometry_msgs.Pose;
  "geometry_msgs/msg/Pose2D": geometry_msgs.Pose2D;
  "geometry_msgs/msg/PoseArray": geometry_msgs.PoseArray;
  "geometry_msgs/msg/PoseStamped": geometry_msgs.PoseStamped;
  "geometry_msgs/msg/PoseWithCovariance": geometry_msgs.PoseWithCovariance;
  "geometry_msgs/msg/PoseWithCovarianceStamped": geometry_msgs.PoseWithCovarianceStamped;
  "geometry_msgs/msg/Quaternion": geometry_msgs.Quaternion;
  "geometry_msgs/msg/QuaternionStamped": geometry_msgs.QuaternionStamped;
  "geometry_msgs/msg/Transform": geometry_msgs.Transform;
  "geometry_msgs/msg/TransformStamped": geometry_msgs.TransformStamped;
  "geometry_msgs/msg/Twist": geometry_msgs.Twist;
  "geometry_msgs/msg/TwistStamped": geometry_msgs.TwistStamped;
  "geometry_msgs/msg/TwistWithCovariance": geometry_msgs.TwistWithCovariance;
  "geometry_msgs/msg/TwistWithCovarianceStamped": geometry_msgs.TwistWithCovarianceStamped;
  "geometry_msgs/msg/Vector3": geometry_msgs.Vector3;
  "geometry_msgs/msg/Vector3Stamped": geometry_msgs.Vector3Stamped;
  "geometry_msgs/msg/VelocityStamped": geometry_msgs.VelocityStamped;
  "geometry_msgs/msg/Wrench": geometry_msgs.Wrench;
  "geometry_msgs/msg/WrenchStamped": geometry_msgs.WrenchStamped;
  "nav_msgs/msg/GridCells": nav_msgs.GridCells;
  "nav_msgs/msg/MapMetaData": nav_msgs.MapMetaData;
  "nav_msgs/msg/OccupancyGrid": nav_msgs.OccupancyGrid;
  "nav_msgs/msg/Odometry": nav_msgs.Odometry;
  "nav_msgs/msg/Path": nav_msgs.Path;
  "rosgraph_msgs/msg/Clock": rosgraph_msgs.Clock;
  "sensor_msgs/msg/BatteryState": sensor_msgs.BatteryState;
  "sensor_msgs/msg/CameraInfo": sensor_msgs.CameraInfo;
  "sensor_msgs/msg/ChannelFloat32": sensor_msgs.ChannelFloat32;
  "sensor_msgs/msg/CompressedImage": sensor_msgs.CompressedImage;
  "sensor_msgs/msg/FluidPressure": sensor_msgs.FluidPressure;
  "sensor_msgs/msg/Illuminance": sensor_msgs.Illuminance;
  "sensor_msgs/msg/Image": sensor_msgs.Image;
  "sensor_msgs/msg/Imu": sensor_msgs.Imu;
  "sensor_msgs/msg/JointState": sensor_msgs.JointState;
  "sensor_msgs/msg/Joy": sensor_msgs.Joy;
  "sensor_msgs/msg/JoyFeedback": sensor_msgs.JoyFeedback;
  "sensor_msgs/msg/JoyFeedbackArray": sensor_msgs.JoyFeedbackArray;
  "sensor_msgs/msg/LaserEcho": sensor_msgs.LaserEcho;
  "sensor_msgs/msg/LaserScan": sensor_msgs.LaserScan;
  "sensor_msgs/msg/MagneticField": sensor_msgs.MagneticField;
  "sensor_msgs/msg/MultiDOFJointState": sensor_msgs.MultiDOFJointState;
  "sensor_msgs/msg/MultiEchoLaserScan": sensor_msgs.MultiEchoLaserScan;
  "sensor_msgs/msg/NavSatFix": sensor_msgs.NavSatFix;
  "sensor_msgs/msg/NavSatStatus": sensor_msgs.NavSatStatus;
  "sensor_msgs/msg/PointCloud": sensor_msgs.PointCloud;
  "sensor_msgs/msg/PointCloud2": sensor_msgs.PointCloud2;
  "sensor_msgs/msg/PointField": sensor_msgs.PointField;
  "sensor_msgs/msg/Range": sensor_msgs.Range;
  "sensor_msgs/msg/RegionOfInterest": sensor_msgs.RegionOfInterest;
  "sensor_msgs/msg/RelativeHumidity": sensor_msgs.RelativeHumidity;
  "sensor_msgs/msg/Temperature": sensor_msgs.Temperature;
  "sensor_msgs/msg/TimeReference": sensor_msgs.TimeReference;
  "std_msgs/msg/Bool": std_msgs.Bool;
  "std_msgs/msg/Byte": std_msgs.Byte;
  "std_msgs/msg/ByteMultiArray": std_msgs.ByteMultiArray;
  "std_msgs/msg/Char": std_msgs.Char;
  "std_msgs/msg/ColorRGBA": std_msgs.ColorRGBA;
  "std_msgs/msg/Empty": std_msgs.Empty;
  "std_msgs/msg/Float32": std_msgs.Float32;
  "std_msgs/msg/Float32MultiArray": std_msgs.Float32MultiArray;
  "std_msgs/msg/Float64": std_msgs.Float64;
  "std_msgs/msg/Float64MultiArray": std_msgs.Float64MultiArray;
  "std_msgs/msg/Header": std_msgs.Header;
  "std_msgs/msg/Int16": std_msgs.Int16;
  "std_msgs/msg/Int16MultiArray": std_msgs.Int16MultiArray;
  "std_msgs/msg/Int32": std_msgs.Int32;
  "std_msgs/msg/Int32MultiArray": std_msgs.Int32MultiArray;
  "std_msgs/msg/Int64": std_msgs.Int64;
  "std_msgs/msg/Int64MultiArray": std_msgs.Int64MultiArray;
  "std_msgs/msg/Int8": std_msgs.Int8;
  "std_msgs/msg/Int8MultiArray": std_msgs.Int8MultiArray;
  "std_msgs/msg/MultiArrayDimension": std_msgs.MultiArrayDimension;
  "std_msgs/msg/MultiArrayLayout": std_msgs.MultiArrayLayout;
  "std_msgs/msg/String": std_msgs.String;
  "std_msgs/msg/UInt16": std_msgs.UInt16;
  "std_msgs/msg/UInt16MultiArray": std_msgs.UInt16MultiArray;
  "std_msgs/msg/UInt32": std_msgs.UInt32;
  "std_msgs/msg/UInt32MultiArray": std_msgs.UInt32MultiArray;
  "std_msgs/msg/UInt64": std_msgs.UInt64;
  "std_msgs/msg/UInt64MultiArray": std_msgs.UInt64MultiArray;
  "std_msgs/msg/UInt8": std_msgs.UInt8;
  "std_msgs/msg/UInt8MultiArray": std_msgs.UInt8MultiArray;
  "tf2_msgs/msg/TF2Error": tf2_msgs.TF2Error;
  "tf2_msgs/msg/TFMessage": tf2_msgs.TFMessage;
  "trajectory_msgs/msg/JointTrajectory": trajectory_msgs.JointTrajectory;
  "trajectory_msgs/msg/JointTrajectoryPoint": trajectory_msgs.JointTrajectoryPoint;
  "trajectory_msgs/msg/MultiDOFJointTrajectory": trajectory_msgs.MultiDOFJointTrajectory;
  "trajectory_msgs/msg/MultiDOFJointTrajectoryPoint": trajectory_msgs.MultiDOFJointTrajectoryPoint;
  "unique_identifier_msgs/msg/UUID": unique_identifier_msgs.UUID;
  "visualization_msgs/msg/ImageMarker": visualization_msgs.ImageMarker;
  "visualization_msgs/msg/InteractiveMarker": visualization_msgs.InteractiveMarker;
  "visualization_msgs/msg/InteractiveMarkerControl": visualization_msgs.InteractiveMarkerControl;
  "visualization_msgs/msg/InteractiveMarkerFeedback": visualization_msgs.InteractiveMarkerFeedback;
  "visualization_msgs/msg/InteractiveMarkerInit": visualization_msgs.InteractiveMarkerInit;
  "visualization_msgs/msg/InteractiveMarkerPose": visualization_msgs.InteractiveMarkerPose;
  "visualization_msgs/msg/InteractiveMarkerUpdate": visualization_msgs.InteractiveMarkerUpdate;
  "visualization_msgs/msg/Marker": visualization_msgs.Marker;
  "visualization_msgs/msg/MarkerArray": visualization_msgs.MarkerArray;
  "visualization_msgs/msg/MenuEntry": visualization_msgs.MenuEntry;
  "visualization_msgs/msg/MeshFile": visualization_msgs.MeshFile;
  "visualization_msgs/msg/UVCoordinate": visualization_msgs.UVCoordinate;
}
